#pragma once

#include <set>
#include <string>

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

}  // namespace walferry::check
