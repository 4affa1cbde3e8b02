#pragma once

#include <set>
#include <string>
#include <string_view>

namespace walferry::check {

// A URL or a libpq keyword string as the user wrote it, with ${<prefix>_PASSWORD} in the place of
// its password, and likewise for libpq's other secrets. Adds the variables to `variables`. A
// secret that is one variable already stays as it is.
[[nodiscard]] std::string without_passwords(std::string_view url, const std::string& prefix,
                                            std::set<std::string>& variables);

}  // namespace walferry::check
