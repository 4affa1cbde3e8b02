#include "verify/compare.h"

#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "base/error.h"
#include "postgres/catalog/server.h"
#include "write/table_channel.h"

namespace walferry::verify {
namespace {

constexpr std::size_t kSpoolMemory = 32 * kMiB;
constexpr std::size_t kPartBytes = 32 * kMiB;
// Each lot of suspects costs one more read of the destination.
constexpr std::size_t kLotBytes = 24 * kMiB;

using Hashes = std::unordered_set<std::uint64_t>;

Difference::Kind kind_of(const Suspect& suspect) {
  if (suspect.stored.rows == 0) return Difference::Kind::kMissing;
  return suspect.source.tally.rows == 0 ? Difference::Kind::kExtra : Difference::Kind::kDifferent;
}

// Some settings ask for a copy that differs from its source.
bool is_intended(const Comparison& comparison, const Suspect& suspect) {
  const Difference::Kind kind = kind_of(suspect);
  return (kind == Difference::Kind::kMissing && !comparison.state.loaded) ||
         (kind == Difference::Kind::kExtra && !comparison.desired.apply_truncate);
}

std::vector<Suspect> find_differences(const Comparison& comparison, TableVerdict& verdict) {
  SpoolSpace space{kSpoolMemory, spool_directory(comparison.config.stream)};
  DigestJoin join(space, kPartBytes);
  verdict.rows = comparison.table.read_all(join, space, [&] { comparison.stream.briefly(); });

  std::vector<Suspect> differing;
  std::vector<Suspect> lot;
  std::size_t lot_bytes = 0;
  const auto settle_lot = [&] {
    Rechecked result = recheck(comparison.table, comparison.stream, std::exchange(lot, {}));
    lot_bytes = 0;
    verdict.moving += result.moving.size();
    for (Suspect& suspect : result.differing) {
      if (!is_intended(comparison, suspect)) differing.push_back(std::move(suspect));
    }
    return differing.size() <= kMostDifferences;
  };
  const bool whole = join.drain([&](Mismatch mismatch) {
    Suspect suspect{mismatch.hash, {}, {mismatch.source}, mismatch.stored};
    if (is_intended(comparison, suspect)) return true;
    suspect.key = comparison.table.key_of(std::move(mismatch));
    lot_bytes += sizeof suspect + suspect.key.size();
    lot.push_back(std::move(suspect));
    return lot_bytes < kLotBytes || settle_lot();
  });
  verdict.cut_short = !whole || !settle_lot();
  return differing;
}

void record(const Comparison& comparison, const std::vector<Suspect>& differing,
            const Hashes& mended, TableVerdict& verdict) {
  verdict.counts = {};
  verdict.differences.clear();
  verdict.repaired = mended.size();
  for (const Suspect& suspect : differing) {
    const Difference::Kind kind = kind_of(suspect);
    if (++verdict.counts[static_cast<std::size_t>(kind)] > comparison.keys_named) continue;
    verdict.differences.push_back(
        {kind, split_key(suspect.key, verdict.key_columns.size()), mended.contains(suspect.hash)});
  }
}

std::size_t next_batch_size(std::span<const Suspect> left) {
  constexpr std::size_t kMostRows = 10'000;
  constexpr std::size_t kMostBytes = 16 * kMiB;
  std::size_t rows = 0;
  for (std::size_t bytes = 0; rows < left.size() && rows < kMostRows && bytes < kMostBytes;) {
    bytes += left[rows++].source.bytes;
  }
  return rows;
}

// Writes what the source has now under these keys. It is a load of just those rows, at a load's
// version, so it commutes with the stream: any later change outranks it.
void repair(const Comparison& comparison, std::span<const Suspect> differing) {
  const TableReader& table = comparison.table;
  Lsn position = 0;
  bool decoded = false;
  table.pool().use([&](postgres::Connection& source) {
    // Strictly above, since the rows at fault may have been loaded at the log's present end.
    position = postgres::durable_position(source, postgres::log_end(source));
    decoded = source.charset() != nullptr;
  });
  if (!table.await_writers(table.pool().endpoint().timeout)) {
    fail(Fault::kTransient,
         "cannot repair it while an open or prepared transaction writes to it; see pg_locks");
  }
  while (!differing.empty()) {
    const std::size_t count = next_batch_size(differing);
    const RowBatch rows =
        table.present_rows(differing.first(count), Version::at(comparison.state.epoch, position));
    differing = differing.subspan(count);
    if (rows.empty()) continue;
    static_cast<void>(durable_position(table.pool()));
    Delivery delivery{&table.target(), &rows, {}};
    comparison.destination.write({&delivery, 1});
    if (decoded) count_escapes(table.target().spec(), rows, delivery.alterations);
    log_alterations(table.target().spec().name.text(), delivery.alterations);
  }
}

}  // namespace

void compare(const Comparison& comparison, TableVerdict& verdict) {
  if (!comparison.state.loaded) {
    verdict.notes.emplace_back("missing rows are not reported: stream_only mode never loaded any");
  }
  if (!comparison.desired.apply_truncate) {
    verdict.notes.emplace_back("extra rows are not reported: truncate = \"ignore\" keeps them");
  }
  std::vector<Suspect> differing = find_differences(comparison, verdict);
  if (differing.empty()) return;
  comparison.require_unchanged();
  if (comparison.state.spec.max_staleness_seconds != 0) {
    fail(Fault::kTransient,
         "some keys differ, but max_staleness lets BigQuery answer with older rows; verify with "
         "that setting off");
  }
  // Shorter keys first puts numbers in their order.
  std::ranges::sort(differing, {}, [](const Suspect& suspect) {
    return std::tuple(kind_of(suspect), suspect.key.size(), std::string_view(suspect.key));
  });
  record(comparison, differing, {}, verdict);
  if (comparison.state.shape.has_polled_leaf()) {
    verdict.notes.emplace_back(
        "some of its inheritance children are not streamed, so their latest changes may be yet to "
        "come");
  }
  if (!comparison.repairs || verdict.cut_short) return;
  if (comparison.state.spec.has_child_column()) {
    fail(Fault::kRejected,
         "not repaired: its key does not say which inheritance child a row is in; run `walferry "
         "resync` for it");
  }

  comparison.require_same_history();
  repair(comparison, differing);
  Hashes mended;
  for (const Suspect& suspect : differing) mended.insert(suspect.hash);
  const Rechecked after = recheck(comparison.table, comparison.stream, differing);
  for (const Suspect& left : after.differing) mended.erase(left.hash);
  for (const Suspect& left : after.moving) mended.erase(left.hash);
  record(comparison, differing, mended, verdict);
}

}  // namespace walferry::verify
