#pragma once

#include <array>
#include <memory>

#include "cli/command.h"

namespace walferry::cli {

std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_init_command();
std::unique_ptr<Command> make_check_command();
std::unique_ptr<Command> make_status_command();
std::unique_ptr<Command> make_verify_command();
std::unique_ptr<Command> make_resync_command();
std::unique_ptr<Command> make_pause_command();
std::unique_ptr<Command> make_resume_command();
std::unique_ptr<Command> make_remove_command();
std::unique_ptr<Command> make_local_clickhouse_command();

// In the order of the help.
// clang-format off
inline constexpr std::array kCommands = {
    &make_run_command,
    &make_init_command,
    &make_check_command,
    &make_status_command,
    &make_verify_command,
    &make_resync_command,
    &make_pause_command,
    &make_resume_command,
    &make_remove_command,
    &make_local_clickhouse_command,
};
// clang-format on

}  // namespace walferry::cli
