#pragma once

#include <string>

#include "postgres/client/charset.h"
#include "postgres/client/connection.h"

namespace walferry::postgres {

// Asks the server what it converts each character of its `encoding` to. That is done once in a
// process for each encoding and version, and the result lasts as long as the process.
[[nodiscard]] const Charset& learn_charset(Connection& connection, const std::string& encoding);

}  // namespace walferry::postgres
