#pragma once

#include <string>
#include <string_view>

#include "postgres/catalog/server.h"

// Fixes in the words of whoever runs the server, since managed services refuse ALTER SYSTEM. Each
// ends a sentence, and begins with a verb.
namespace walferry::check {

// For a setting that needs no restart. `value` is SQL. Some services take a size only as a number
// in the setting's own unit, which is `plain_value`.
[[nodiscard]] std::string how_to_set(postgres::Provider provider, std::string_view name,
                                     std::string_view value, std::string_view plain_value = {});
[[nodiscard]] std::string how_to_enable_decoding(postgres::Provider provider);
[[nodiscard]] std::string how_to_allow_replication(const postgres::ServerInfo& server);

}  // namespace walferry::check
