#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "admin/prune.h"
#include "base/each_of.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "observe/printable.h"

namespace walferry::cli {
namespace {

using observe::printable;

bool is_named_by(const TablePattern& pattern, const admin::Leftover& leftover) {
  return pattern.matches(leftover.record.source_table) ||
         pattern.matches(leftover.record.spec.name);
}

std::string describe(const SourceSetup& setup, const admin::Leftover& leftover) {
  const TableSpec& spec = leftover.record.spec;
  const char* what = spec.history != 0 ? "every version in " : "";
  return fmt::format("{} {}: {}{}", printable(setup.source.name),
                     printable(leftover.record.source_table),
                     spec.record_source ? "its rows in " : what, printable(spec.name));
}

struct Chosen {
  SourceSetup setup;
  std::vector<admin::Leftover> leftovers;
};

// With no patterns, only those whose tables are gone: the others can come back by a setting.
Chosen choose(const Config& config, const SourceConfig& source, Destination& destination,
              const std::vector<TablePattern>& patterns) {
  Chosen chosen{SourceSetup::of(config, source)};
  for (admin::Leftover& leftover : admin::find_leftovers(config, chosen.setup, destination)) {
    const auto names_it = [&](const TablePattern& pattern) {
      return is_named_by(pattern, leftover);
    };
    if (patterns.empty() ? leftover.dropped : std::ranges::any_of(patterns, names_it)) {
      chosen.leftovers.push_back(std::move(leftover));
    } else if (patterns.empty()) {
      fmt::print("{} stays, as its table still exists; name that to drop it\n",
                 describe(chosen.setup, leftover));
    }
  }
  return chosen;
}

void require_match(const TablePattern& pattern, const std::vector<Chosen>& sources) {
  for (const Chosen& source : sources) {
    for (const admin::Leftover& leftover : source.leftovers) {
      if (is_named_by(pattern, leftover)) return;
    }
  }
  fail(Fault::kConfig,
       "{} matches no copy that is left over; a table that is still selected keeps its copies",
       shown(pattern.text()));
}

}  // namespace

int prune_command(Arguments& arguments) {
  ConfigFlags flags;
  std::vector<std::string> tables;
  std::vector<std::string> from;
  bool yes = false;
  arguments.list(
      {"TABLE", "", "Tables that are dropped or no longer selected (all that are dropped)"},
      tables);
  arguments.list({"--from", "SOURCE", "Only this source; may be repeated"}, from);
  arguments.flag("-y,--yes", "Do not ask", yes);
  arguments.setup_options(flags);
  arguments.example("walferry prune -c walferry.toml");
  arguments.example("walferry prune 'staging.*' --from jp --yes");
  arguments.parse();

  const Config config = load_config(flags);
  const std::vector<TablePattern> patterns = each_of(tables, TablePattern::parse);
  DestinationIfUp reached(config);
  Destination& destination = reached.require();
  std::vector<Chosen> sources;
  for (const SourceConfig& source : choose_sources(config.sources, from)) {
    for_source(source.name,
               [&] { sources.push_back(choose(config, source, destination, patterns)); });
  }
  for (const TablePattern& pattern : patterns) require_match(pattern, sources);

  std::size_t count = 0;
  for (const auto& [setup, leftovers] : sources) {
    for (const admin::Leftover& leftover : leftovers) fmt::print("{}\n", describe(setup, leftover));
    count += leftovers.size();
  }
  if (count == 0) {
    fmt::print("There is nothing to drop.\n");
    return kExitDone;
  }
  if (!yes) require_consent();
  for (const Chosen& source : sources) {
    for_source(source.setup.source.name,
               [&] { admin::prune(config, source.setup, source.leftovers, destination); });
  }
  fmt::print("Dropped {} {}.\n", format_count(count), count == 1 ? "copy" : "copies");
  return kExitDone;
}

}  // namespace walferry::cli
