#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "adopt/adoption.h"
#include "cli/command.h"
#include "cli/destination_handle.h"
#include "observe/printable.h"

namespace walferry::cli {
namespace {

using observe::printable;

void print_notices(const adopt::SourceAdoption& source) {
  const std::string name = printable(source.setup.source.name);
  for (const adopt::TableAdoption& table : source.tables) {
    for (const std::string& notice : table.takeover.value_or(PipeTables::Plan{}).notices) {
      fmt::print("{} {}: {}\n", name, printable(table.source_table), printable(notice));
    }
  }
  for (const TableName& table : source.others) {
    fmt::print("{} {}: no pipe has it, so `walferry run` will load it\n", name, printable(table));
  }
  if (source.done != 0) fmt::print("{}: {} adopted already\n", name, counted(source.done, "table"));
  if (source.pipe_slots.empty() && !source.tables.empty()) {
    fmt::print(
        "{}: no pipe's slot was found, so see to it yourself that the pipe is paused, or name its "
        "slot with --pipe-slot\n",
        name);
  }
}

void print_steps(const adopt::SourceAdoption& source) {
  if (source.tables.empty()) return;
  fmt::print("\nSource {}\n1. Copy the rows within ClickHouse, while the pipe runs on.\n",
             printable(source.setup.source.name));
  fmt::print("2. Wait until you have paused the pipe{}, and swap these tables:\n",
             source.pipe_slots.empty()
                 ? ""
                 : fmt::format(" that reads {}", fmt::join(source.pipe_slots, " and ")));
  for (const adopt::TableAdoption& table : source.tables) {
    fmt::print("   {} -> {}: {}\n", printable(table.source_table), printable(table.spec.name),
               table.takeover
                   ? "the pipe's own table stays as " + printable(table.takeover->set_aside_as)
                   : "swapped already");
  }
  fmt::print(
      "3. Stream from the slot {}.\n4. Compare every row with the source, and write those that "
      "differ.\n",
      source.setup.slot());
  for (const adopt::TableAdoption& table : source.tables) {
    for (const std::string& statement : table.takeover.value_or(PipeTables::Plan{}).statements) {
      fmt::print("\n{};\n", statement);
    }
  }
}

void print_mended(const adopt::Mended& table) {
  const std::string outcome =
      table.problem.empty()
          ? fmt::format("{} compared; mended {} missing, {} extra and {} different",
                        counted(table.rows, "row"), format_count(table.counts[0]),
                        format_count(table.counts[1]), format_count(table.counts[2]))
          : fmt::format(
                "not exact yet: {}. Run `walferry adopt` again, or `walferry run`, which reloads "
                "it",
                printable(table.problem));
  fmt::print("{} {} -> {}: {}\n", printable(table.source), printable(table.source_table),
             printable(table.copy), outcome);
  static_cast<void>(std::fflush(stdout));
}

}  // namespace

int adopt_command(Arguments& arguments) {
  ConfigFlags flags;
  bool plan_only = false;
  bool drop_slots = false;
  std::vector<std::string> slots;
  std::string timeout = "1h";
  arguments.flag("--plan", "Show the steps, and change nothing", plan_only);
  arguments.list({"--pipe-slot", "NAME", "The pipe's replication slot (its peerflow_slot_...)"},
                 slots);
  arguments.flag("--drop-pipe-slot", "Afterwards drop those slots, which closes the way back",
                 drop_slots);
  arguments.text(
      {"--timeout", "TIME", "How long to wait for the pipe's pause, and for the stream (1h)"},
      timeout);
  arguments.setup_options(flags);
  arguments.example("walferry adopt --plan -c walferry.toml");
  arguments.example("walferry adopt -c walferry.toml");
  arguments.example("walferry adopt --pipe-slot peerflow_slot_shop --drop-pipe-slot");
  arguments.parse();

  const auto patience = read_timeout(timeout);
  if (drop_slots && slots.empty())
    fail(Fault::kConfig, "--drop-pipe-slot drops only a slot that --pipe-slot names");
  const Config config = load_config(flags);
  DestinationIfUp reached(config);
  Destination& destination = reached.require();
  const std::unique_ptr<PipeTables> pipes = destination.pipe_tables();
  if (!pipes)
    fail(Fault::kConfig, "only a pipe into ClickHouse can be adopted; use `walferry run`");

  const adopt::Adoption adoption = adopt::plan(config, destination, *pipes, slots);
  std::ranges::for_each(adoption, print_notices);
  if (plan_only) {
    std::ranges::for_each(adoption, print_steps);
    return kExitDone;
  }
  static_cast<void>(std::fflush(stdout));
  adopt::take_over(config, adoption, *pipes, patience);
  if (!adopt::mend(config, adoption, destination, patience, print_mended)) return kExitFailed;
  for (const adopt::SourceAdoption& source : adoption) {
    for (const std::string& slot : source.pipe_slots) {
      if (drop_slots) adopt::drop_pipe_slot(config, source.setup, slot);
      fmt::print("The pipe's slot {} {}.\n", slot,
                 drop_slots ? "is dropped"
                            : "stays as the way back, and retains WAL until you delete the pipe");
    }
  }
  fmt::print("Next: `walferry run`.\n");
  return kExitDone;
}

}  // namespace walferry::cli
