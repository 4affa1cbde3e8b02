#pragma once

#include "cli/command.h"
#include "config/load.h"

// The arguments that several commands share.
namespace walferry::cli {

// -c, and the flags that take a file's place: --source, --destination, --tables and so on.
void declare_setup(Arguments& arguments, ConfigFlags& flags);
void declare_listen(Arguments& arguments, ConfigFlags& flags);
void declare_logging(Arguments& arguments, ConfigFlags& flags);

}  // namespace walferry::cli
