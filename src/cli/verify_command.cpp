#include <atomic>
#include <cstdio>
#include <memory>

#include "base/log.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "observe/client.h"
#include "verify/verify.h"

namespace walferry::cli {
namespace {

// Of each kind of difference, in each table.
constexpr std::size_t kKeysInText = 20;
constexpr std::size_t kKeysInJson = 10'000;

// A running walferry knows at once how far a table is stored, while its checkpoint says so only
// after an interval. So its listener is asked, until that fails or turns out to be another setup's.
verify::Flush flush_by_listener(const Config& config, const Destination& destination) {
  const auto gone =
      std::make_shared<std::atomic<bool>>(config.listen.empty() || config.listen.ends_with(":0"));
  return [&config, &destination, gone](const std::string& source, const TableName& table,
                                       Lsn position) -> std::optional<Lsn> {
    if (*gone) return std::nullopt;
    try {
      const Flushed flushed =
          observe::Client(config.listen).flush(source, table, position, config.token);
      if (flushed.name == config.name && flushed.destination == destination.describe()) {
        return flushed.stored;
      }
    } catch (const Error& error) {
      log::debug("going by the checkpoint: {}", error.what());
    }
    *gone = true;
    return std::nullopt;
  };
}

}  // namespace

int verify_command(Arguments& arguments) {
  ConfigFlags flags;
  std::vector<std::string> tables;
  std::vector<std::string> from;
  bool repair = false;
  bool json = false;
  arguments.list({"TABLE", "", "Tables or patterns, by their source names (all)"}, tables);
  arguments.list({"--from", "SOURCE", "Only from this source; may be repeated (all)"}, from);
  arguments.flag("--repair", "Mend the differences, and check them again", repair);
  arguments.flag("--json", "Print one JSON document, for scripts", json);
  arguments.setup_options(flags);
  arguments.listen_option(flags);
  arguments.example("walferry verify -c walferry.toml");
  arguments.example("walferry verify app.orders --from jp --repair");
  arguments.example("walferry verify --json | jq '.tables[].keys'");
  arguments.parse();

  const Config config = load_config(flags);
  verify::VerifyRequest request{choose_sources(config.sources, from)};
  for (const std::string& text : tables) request.tables.push_back(TablePattern::parse(text));
  request.repair = repair;
  request.keys_named = json ? kKeysInJson : kKeysInText;
  request.report = [&](const verify::TableVerdict& table) {
    if (json) return;
    fmt::print("{}", verify::table_text(table));
    static_cast<void>(std::fflush(stdout));
  };
  DestinationIfUp destination(config);
  request.flush = flush_by_listener(config, destination.require());

  const verify::Verdict verdict = verify::compare_all(config, destination.require(), request);
  fmt::print("{}", json ? verify::verdict_json(verdict) : verify::summary_text(verdict, repair));
  return verdict.equal() ? kExitDone : kExitFailed;
}

}  // namespace walferry::cli
