#include <fmt/core.h>

#include <atomic>
#include <cstdio>
#include <memory>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/stored_setup.h"
#include "verify/report.h"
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
          observe::Client(config.listen).flush({source, table, position}, config.token);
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

class VerifyCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"verify",
            "Compare the copy with its source, value by value",
            {"walferry verify -c walferry.toml", "walferry verify app.orders --from jp --repair",
             "walferry verify --json | jq '.tables[].keys'"}};
  }

  void declare(Arguments& arguments) override {
    arguments.list({"TABLE", "", "Tables or patterns, by their source names (all)"}, tables_);
    arguments.list({"--from", "SOURCE", "Only from this source; may be repeated (all)"}, from_);
    arguments.flag("--repair", "Mend the differences, and check them again", repair_);
    arguments.flag("--json", "Print one JSON document, for scripts", json_);
    declare_setup(arguments, flags_);
    declare_listen(arguments, flags_);
  }

  int run() override {
    const Config config = load_config(flags_);
    verify::VerifyRequest request{choose_sources(config.sources, from_)};
    for (const std::string& text : tables_) request.tables.push_back(TablePattern::parse(text));
    request.repair = repair_;
    request.keys_named = json_ ? kKeysInJson : kKeysInText;
    request.report = [&](const verify::TableVerdict& table) {
      if (json_) return;
      fmt::print("{}", verify::table_text(table));
      static_cast<void>(std::fflush(stdout));
    };
    DestinationIfUp destination(config);
    request.flush = flush_by_listener(config, destination.require());

    const verify::Verdict verdict = verify::compare_all(config, destination.require(), request);
    fmt::print("{}",
               json_ ? verify::verdict_json(verdict) : verify::summary_text(verdict, repair_));
    return verdict.equal() ? kExitDone : kExitFailed;
  }

 private:
  ConfigFlags flags_;
  std::vector<std::string> tables_;
  std::vector<std::string> from_;
  bool repair_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_verify_command() {
  return std::make_unique<VerifyCommand>();
}

}  // namespace walferry::cli
