#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "model/schema.h"
#include "model/version.h"

// A table's history is a copy of its own, whose spec has `history`. It gets the same rows and
// delete markers as any copy, each with its commit's time, and none replaces another. Readers see a
// version only once it is sealed: all commits below some position are stored, so it is known which
// version followed which.
//
// - A version lasts until the next row or marker with its key, or until the next Ending.
// - One that ends in its own commit was never committed, and is not shown.
// - A row can be stored many times, and is shown once.
// - A loaded row counts only under a Baseline.
// - In a multiset, a removal ends the oldest version with its hash that has not ended.
namespace walferry {

// Microseconds since 1970, by the source's clock.
using Moment = std::int64_t;
// In the year 2200, which every destination's times can hold.
constexpr Moment kNever = 7'258'118'400'000'000;

[[nodiscard]] inline Moment moment_of(std::chrono::system_clock::time_point time) {
  return std::chrono::floor<std::chrono::microseconds>(time.time_since_epoch()).count();
}

[[nodiscard]] inline std::chrono::system_clock::time_point time_of(Moment moment) {
  return std::chrono::system_clock::time_point(std::chrono::microseconds(moment));
}

// What readers get beside the source's columns.
constexpr std::string_view kValidFrom = "_valid_from";
constexpr std::string_view kValidTo = "_valid_to";
// The version ended in a gap, so it may have ended earlier, and others may have followed unseen.
constexpr std::string_view kEndsInGap = "_gap";

// The names that belong to the history of `table`. The first is that of the history's spec.
[[nodiscard]] inline TableName history_view(const TableName& table) {
  return {table.space, table.table + "_history"};
}
[[nodiscard]] inline TableName as_of_view(const TableName& table) {
  return {table.space, table.table + "_as_of"};
}
[[nodiscard]] inline TableName snapshot_view(const TableName& table) {
  return {table.space, table.table + "_snapshot"};
}
[[nodiscard]] inline TableName versions_table(const TableName& table) {
  return {table.space, table.table + "_versions"};
}

// The `table` whose history a spec of this name is.
[[nodiscard]] inline TableName table_of_history(TableName history) {
  history.table.resize(history.table.size() - history_view({}).table.size());
  return history;
}

// All that the history of this name takes in the destination.
[[nodiscard]] inline std::vector<TableName> names_of_history(const TableName& history) {
  const TableName table = table_of_history(history);
  return {history, as_of_view(table), snapshot_view(table), versions_table(table)};
}

struct CommitTime {
  Lsn commit = 0;
  Moment time = 0;
};

// A TRUNCATE, or a load of the whole table. Every lower version has ended by then.
struct Ending {
  Version version;
  Moment time = 0;

  bool operator==(const Ending&) const = default;
};

// A load that was completed. Its ranges were read at different times, so a row that the stream
// changes below `exact_from` may have been read with its later values, and is not shown. Both
// positions are as Version::commit.
struct Baseline {
  std::uint64_t load = 0;
  std::uint64_t exact_from = 0;
  Moment exact_at = 0;
  bool whole = true;

  bool operator==(const Baseline&) const = default;
};

// The table's rows are not known between these two moments. A version that ends after `from`, and
// no later than `to`, has kEndsInGap.
struct HistoryGap {
  Moment from = 0;
  Moment to = kNever;

  bool operator==(const HistoryGap&) const = default;
};

}  // namespace walferry
