#include "cli/config_arguments.h"

namespace walferry::cli {

void declare_setup(Arguments& arguments, ConfigFlags& flags) {
  arguments.text({"-c,--config", "FILE", "The configuration ($WALFERRY_CONFIG, ./walferry.toml)"},
                 flags.file);
  arguments.list({"--source", "URL", "A PostgreSQL database, in place of a file; may be repeated"},
                 flags.sources);
  declare_copy(arguments, flags);
}

void declare_copy(Arguments& arguments, ConfigFlags& flags) {
  arguments.text({"--destination", "URL", "ClickHouse over HTTP(S), or bigquery://project"},
                 flags.destination);
  arguments.list({"--tables", "PATTERN", "The tables to copy, as in 'app.*' (all)"}, flags.tables);
  arguments.list({"--exclude-tables", "PATTERN", "The tables to leave out"}, flags.exclude_tables);
  arguments.text({"--publication", "NAME", "An existing publication to use"}, flags.publication);
  arguments.text({"--name", "NAME", "Slots are called walferry_<name>_<source> (main)"},
                 flags.name);
  arguments.text({"--data", "DIR", "The local ClickHouse's folder (walferry-data)"}, flags.data);
}

void declare_listen(Arguments& arguments, ConfigFlags& flags) {
  arguments.text({"--listen", "HOST:PORT", "The address of the page and the API (127.0.0.1:9470)"},
                 flags.listen);
}

void declare_logging(Arguments& arguments, ConfigFlags& flags) {
  arguments.text({"--log-level", "LEVEL", "debug, info, warning or error (info)"}, flags.log_level);
  arguments.text({"--log-format", "FORMAT", "text or json (text)"}, flags.log_format);
}

}  // namespace walferry::cli
