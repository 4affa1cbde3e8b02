#pragma once

#include <array>
#include <memory>

#include "cli/command.h"

namespace walferry::cli {

std::unique_ptr<Command> make_local_clickhouse_command();

// In the order of the help.
inline constexpr std::array kCommands = {
    &make_local_clickhouse_command,
};

}  // namespace walferry::cli
