#include <csignal>

#include "cli/command_line.h"

int main(int argc, char** argv) {
  // A peer that hangs up is an error on that one connection, not the end of the process.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  // Nor is a spool file that meets a limit on its size.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  return walferry::cli::run_command_line(argc, argv);
}
