#include "verify/compare_keyless.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"

namespace walferry::verify {
namespace {

constexpr std::size_t kKeylessSpoolMemory = 32 * kMiB;
constexpr int kKeylessRounds = 3;
// While inserts go on, many rows differ at first only because they are new.
constexpr std::size_t kMostKeylessSuspects = 10 * kMostDifferences;

// Equal rows, and how many of them each side had when it was last read.
struct Group {
  std::uint64_t source = 0;
  std::uint64_t stored = 0;
};

using Groups = std::unordered_map<std::uint64_t, Group>;
using Counts = std::unordered_map<std::uint64_t, std::uint64_t>;

Groups first_reading(const Comparison& comparison, TableVerdict& verdict) {
  SpoolSpace space{kKeylessSpoolMemory, spool_directory(comparison.config.stream)};
  DigestJoin join(space, kKeylessSpoolMemory);
  verdict.rows = comparison.table.read_all(join, space, [&] { comparison.stream.briefly(); });
  Groups groups;
  verdict.cut_short = !join.drain([&](const Mismatch& mismatch) {
    if (mismatch.stored.rows < mismatch.source.rows || !comparison.desired.keeps.any()) {
      groups[mismatch.hash] = {mismatch.source.rows, mismatch.stored.rows};
    }
    return groups.size() < kMostKeylessSuspects;
  });
  return groups;
}

// Keeps the groups that still differ. As with keys, the stream is awaited past a read of the
// source, the destination is read, and the source is read again. With no key, each read is of the
// whole table.
void read_again(const Comparison& comparison, Groups& groups, TableVerdict& verdict) {
  const TableReader& table = comparison.table;
  comparison.stream.until_stored(durable_position(table.pool()));
  for (auto& [hash, group] : groups) group.stored = 0;
  table.scan_destination([&](RowDigest row) {
    if (const auto group = groups.find(row.row); group != groups.end()) ++group->second.stored;
  });
  std::erase_if(groups,
                [](const auto& group) { return group.second.source == group.second.stored; });
  if (groups.empty()) return;

  Counts after;
  verdict.differences.clear();
  table.scan_source([&](RowDigest row, const RowBatch& rows, std::size_t at) {
    const auto group = groups.find(row.row);
    if (group == groups.end() || ++after[row.row] != group->second.stored + 1) return;
    if (verdict.differences.size() >= comparison.keys_named) return;
    verdict.differences.push_back({Difference::Kind::kMissing, table.values_of(rows, at)});
  });
  // The destination has had a number that the source has passed through.
  std::erase_if(groups, [&](auto& entry) {
    const auto& [hash, group] = entry;
    return after[hash] != group.source && std::min(after[hash], group.source) <= group.stored &&
           group.stored <= std::max(after[hash], group.source);
  });
  for (auto& [hash, group] : groups) group.source = after[hash];
}

}  // namespace

void compare_keyless(const Comparison& comparison, TableVerdict& verdict) {
  Groups groups = first_reading(comparison, verdict);
  verdict.exact = comparison.table.count_exact();
  for (int round = 0; round < kKeylessRounds && !groups.empty(); ++round) {
    const Lsn began_at = comparison.table.pool().use(postgres::log_end);
    read_again(comparison, groups, verdict);
    // Only while the source is written to can a row come and go between its two reads.
    if (round > 0 && comparison.table.pool().use(postgres::log_end) == began_at) break;
  }
  if (groups.empty()) {
    verdict.differences.clear();
    if (!verdict.cut_short) return;
    fail(Fault::kTransient, "it changes too quickly to be compared");
  }
  comparison.require_unchanged();
  require_current_answers(comparison);
  for (const auto& [hash, group] : groups) {
    const auto kind =
        group.stored < group.source ? Difference::Kind::kMissing : Difference::Kind::kExtra;
    verdict.counts.at(static_cast<std::size_t>(kind)) +=
        std::max(group.source, group.stored) - std::min(group.source, group.stored);
  }
  verdict.notes.emplace_back(
      "it has no key, so a changed row counts as missing and as extra, and only missing rows are "
      "named");
  if (comparison.state.shape.is_watched()) {
    verdict.notes.emplace_back("it is copied again when it changes, which may be yet to come");
  }
  if (comparison.repairs) {
    fail(Fault::kRejected, "not repaired: it has no key; run `walferry resync` for it");
  }
}

}  // namespace walferry::verify
