#pragma once

#include <set>
#include <string>
#include <string_view>

#include "check/preflight.h"
#include "config/load.h"

namespace walferry::check {

// A first configuration file.
struct Starter {
  std::string text;
  // Those that stand for the passwords that the flags had.
  std::set<std::string> variables;
};

// `config` is what the flags say, and `survey` is its preflight.
[[nodiscard]] Starter write_starter(const ConfigFlags& flags, const Config& config,
                                    const Preflight& survey);

// A URL or a libpq keyword string as the user wrote it, with ${<prefix>_PASSWORD} in the place of
// its password, and likewise for libpq's other secrets. Adds the variables to `variables`. A
// secret that is one variable already stays as it is.
[[nodiscard]] std::string without_passwords(std::string_view url, const std::string& prefix,
                                            std::set<std::string>& variables);

}  // namespace walferry::check
