#include "cli/command.h"

namespace walferry::cli {

void Arguments::setup_options(ConfigFlags& flags) {
  text({"-c,--config", "FILE", "The configuration ($WALFERRY_CONFIG, ./walferry.toml)"},
       flags.file);
  list({"--source", "URL", "A PostgreSQL database, in place of a file; may be repeated"},
       flags.sources);
  copy_options(flags);
}

void Arguments::copy_options(ConfigFlags& flags) {
  text({"--destination", "URL", "ClickHouse over HTTP(S), or bigquery://project"},
       flags.destination);
  list({"--tables", "PATTERN", "The tables to copy, as in 'app.*' (all)"}, flags.tables);
  list({"--exclude-tables", "PATTERN", "The tables to leave out"}, flags.exclude_tables);
  text({"--publication", "NAME", "An existing publication to use"}, flags.publication);
  text({"--name", "NAME", "Slots are called walferry_<name>_<source> (main)"}, flags.name);
  text({"--data", "DIR", "The local ClickHouse's folder (walferry-data)"}, flags.data);
}

void Arguments::listen_option(ConfigFlags& flags) {
  text({"--listen", "HOST:PORT", "The address of the page and the API (127.0.0.1:9470)"},
       flags.listen);
}

void Arguments::logging_options(ConfigFlags& flags) {
  text({"--log-level", "LEVEL", "debug, info, warning or error (info)"}, flags.log_level);
  text({"--log-format", "FORMAT", "text or json (text)"}, flags.log_format);
}

}  // namespace walferry::cli
