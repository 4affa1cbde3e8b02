#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "plan/selection.h"

// Takes over the tables of a ClickPipes or PeerDB pipe:
//
// 1. The destination copies each table's rows into one of walferry's, while the pipe runs on.
// 2. Once the pipe has stopped, the two are swapped.
// 3. walferry makes its slot, and streams into them with no load.
// 4. Each is compared with its source, and the rows that differ are written again. That takes in
//    what was committed between the pipe's end and the slot's start.
// 5. Only then does a table's record say that it is loaded. So after a crash, `adopt` goes on where
//    it was, and `run` loads the table instead.
namespace walferry::adopt {

struct TableAdoption {
  TableName source_table;
  TableSpec spec;
  // None if an earlier try has swapped it, and only the mending is left.
  std::optional<PipeTables::Plan> takeover;
};

struct SourceAdoption {
  SourceSetup setup;
  std::vector<TableAdoption> tables;
  // Those that are selected and have no copy. `run` loads them.
  std::vector<TableName> others;
  // The slots that the pipes of these tables may have.
  std::vector<std::string> pipe_slots;
  // Tables that are adopted and mended already.
  std::size_t done = 0;
};
using Adoption = std::vector<SourceAdoption>;

// Changes nothing. Throws kConfig with all that stands in the way. `pipe_slots` may be empty.
[[nodiscard]] Adoption plan(const Config& config, Destination& destination, PipeTables& pipes,
                            const std::vector<std::string>& pipe_slots);

// Steps 1 and 2. Waits up to `patience` for the pipe to stop.
void take_over(const Config& config, const Adoption& adoption, PipeTables& pipes,
               std::chrono::milliseconds patience);

struct Mended {
  std::string source;
  TableName source_table;
  TableName copy;
  std::uint64_t rows = 0;
  // By verify::Difference::Kind.
  std::array<std::uint64_t, 3> counts{};
  // Why it is not exact yet.
  std::string problem;
};
// Steps 3 to 5. Gives whether all tables are exact.
[[nodiscard]] bool mend(const Config& config, const Adoption& adoption, Destination& destination,
                        std::chrono::milliseconds patience,
                        const std::function<void(const Mended&)>& report);

// Throws kRejected while its pipe is running.
void drop_pipe_slot(const Config& config, const SourceSetup& setup, const std::string& slot);

}  // namespace walferry::adopt
