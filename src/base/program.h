#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace walferry {

// As `main` gets them, with a null at the end. They point into `texts`.
[[nodiscard]] std::vector<char*> argv_of(std::vector<std::string>& texts);

struct ProgramResult {
  // None unless it exited by itself.
  std::optional<int> status;
  // May hold secrets.
  std::string output;
  // Empty if it exited with 0. Otherwise as in "ended with status 3", which is safe to print.
  std::string failure;
};

// Runs the program at `arguments[0]` to its end, or kills it and its children after `timeout`. It
// has no input, and its standard error is discarded, as that may repeat a secret. Each entry of
// `environment` is "NAME=value", and goes over this process's own. Thread-safe.
[[nodiscard]] ProgramResult run_program(std::vector<std::string> arguments,
                                        std::vector<std::string> environment,
                                        std::chrono::milliseconds timeout,
                                        const std::stop_token& abort = {});

}  // namespace walferry
