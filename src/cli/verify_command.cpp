#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/stored_setup.h"
#include "inspect/report_json.h"
#include "inspect/report_text.h"
#include "inspect/verify.h"

namespace walferry::cli {
namespace {

// Of each kind of difference, in each table.
constexpr std::size_t kKeysInText = 20;
constexpr std::size_t kKeysInJson = 10'000;

// The listener knows sooner than the checkpoint does. Once it has failed, it is asked no more.
inspect::AskStored ask_listener(const Config& config, const Destination& destination) {
  std::optional<observe::Client> client;
  if (!config.listen.empty() && !config.listen.ends_with(":0")) client.emplace(config.listen);
  return [&config, &destination, client](const std::string& name) mutable -> Lsn {
    try {
      if (const auto json = client ? client->status() : std::nullopt) {
        const PipelineStatus status = observe::status_from_json(*json);
        const auto source = std::ranges::find(status.sources, name, &SourceStatus::name);
        if (status.name == config.name && status.destination == destination.describe() &&
            source != status.sources.end()) {
          return source->stored;
        }
      }
    } catch (const Error& error) {
      log::debug("going by the checkpoint: {}", error.what());
    }
    client.reset();
    return 0;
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
    inspect::VerifyRequest request{choose_sources(config, from_)};
    for (const std::string& text : tables_) request.tables.push_back(TablePattern::parse(text));
    request.repair = repair_;
    request.keys_named = json_ ? kKeysInJson : kKeysInText;
    request.report = [&](const inspect::TableVerdict& table) {
      if (json_) return;
      fmt::print("{}", inspect::table_text(table));
      static_cast<void>(std::fflush(stdout));
    };
    DestinationIfUp destination(config);
    request.ask_stored = ask_listener(config, destination.require());

    const inspect::Verdict verdict = inspect::verify(config, destination.require(), request);
    fmt::print("{}",
               json_ ? inspect::verdict_json(verdict) : inspect::summary_text(verdict, repair_));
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
