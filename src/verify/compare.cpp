#include "verify/compare.h"

#include <algorithm>
#include <future>
#include <thread>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "postgres/catalog/server.h"
#include "verify/kept_rows.h"
#include "write/table_channel.h"

namespace walferry::verify {
namespace {

constexpr std::size_t kSpoolMemory = 32 * kMiB;
constexpr std::size_t kPartBytes = 32 * kMiB;
// Each lot of suspects costs one more read of the destination.
constexpr std::size_t kLotBytes = 24 * kMiB;

constexpr int kRounds = 3;
// A row that flips between a few values can seem to stand still, at worst one round in seven.
constexpr int kRoundsIfFrozen = 10;
constexpr std::chrono::milliseconds kBetweenLooks{1};
// Absent keys are looked for this often however soon the stream catches up, so that a row that
// comes and goes has time to show. With more than kManyKeys, a round is that long anyway.
constexpr int kLeastLooks = 8;
constexpr std::size_t kManyKeys = 1000;
constexpr std::chrono::milliseconds kLongestCommit{1000};

using Hashes = std::unordered_set<std::uint64_t>;

bool absent(const Suspect& suspect) {
  return suspect.source.tally.rows == 0;
}

bool agrees(const Suspect& suspect) {
  return suspect.source.tally == suspect.stored;
}

// Reads the destination once it has caught up. An absent row has no xmin to show that it came and
// went meanwhile, so those keys are watched; returns the ones that did.
Hashes catch_up_and_read(const TableReader& table, const StreamWait& stream,
                         std::vector<Suspect>& suspects) {
  std::vector<Suspect> watched;
  std::ranges::copy_if(suspects, std::back_inserter(watched), [&](const Suspect& suspect) {
    return absent(suspect) && table.can_look_up(suspect);
  });
  const Lsn position = durable_position(table.pool());
  auto reading = std::async(std::launch::async, [&] {
    stream.until_stored(position);
    table.read_destination(suspects);
  });
  // The more keys there are, the longer the source is left alone between looks.
  const auto pause = kBetweenLooks * (1 + (watched.size() / 10));
  Hashes appeared;
  Hashes matched;
  for (int looks = 0; !watched.empty(); ++looks) {
    if (looks < kLeastLooks && watched.size() <= kManyKeys) {
      std::this_thread::sleep_for(pause);
    } else if (reading.wait_for(pause) == std::future_status::ready) {
      break;
    }
    const std::vector<Reading> readings = table.read_source(watched);
    for (std::size_t at = 0; at < watched.size(); ++at) {
      if (readings[at].tally.rows != 0) appeared.insert(watched[at].hash);
      if (readings[at].tally == watched[at].stored) matched.insert(watched[at].hash);
    }
  }
  reading.get();
  for (Suspect& suspect : suspects) {
    if (matched.contains(suspect.hash)) suspect.follows = true;
  }
  return appeared;
}

// A commit is in the stream before it is visible, and waits in between for a synchronous standby.
// With none, a writer that stays open is simply a long transaction.
void await_commits(const StreamWait& stream) {
  postgres::Pool& pool = stream.pool;
  if (await_writers(pool, stream.table.shape, kLongestCommit)) return;
  const bool synchronous = pool.use([&](postgres::Connection& source) {
    return !source.query("SHOW synchronous_standby_names").front().text(0).empty();
  });
  if (synchronous && !await_writers(pool, stream.table.shape, pool.endpoint().timeout)) {
    fail(Fault::kTransient,
         "some keys differ, but an open transaction may have committed them and be waiting for a "
         "synchronous standby; see pg_stat_activity");
  }
}

struct Rechecked {
  std::vector<Suspect> differing;
  // Keys that changed during every round, so that they could not be compared.
  std::vector<Suspect> moving;
};

struct Round : Rechecked {
  // The source was written to, so a row that looks extra may have come and gone unseen.
  bool busy = false;
};

Round run_round(const TableReader& table, const StreamWait& stream, std::vector<Suspect> suspects) {
  Round round;
  const Lsn began_at = table.pool().use(postgres::log_end);
  const std::vector<Reading> before = table.read_source(suspects);
  for (std::size_t at = 0; at < suspects.size(); ++at) suspects[at].source = before[at];
  std::erase_if(suspects, agrees);
  if (suspects.empty()) return round;

  const Hashes appeared = catch_up_and_read(table, stream, suspects);
  std::erase_if(suspects, agrees);
  if (suspects.empty()) return round;

  await_commits(stream);
  const std::vector<Reading> after = table.read_source(suspects);
  for (std::size_t at = 0; at < suspects.size(); ++at) {
    Suspect& suspect = suspects[at];
    if (after[at].tally == suspect.stored) continue;
    const bool still = after[at] == suspect.source && !appeared.contains(suspect.hash);
    (still ? round.differing : round.moving).push_back(std::move(suspect));
  }
  round.busy = table.pool().use(postgres::log_end) != began_at;
  return round;
}

// Tells real differences from rows that were only changing while the two sides were read.
//
// The source is read by key, the stream is awaited past that read, the destination is read, and
// the source is read again. If the source's row is the very same both times, the destination had
// to have that row, and anything else there is a difference. So is a row that stands still in the
// destination, round after round, while the source's keeps changing and never equals it.
Rechecked recheck(const TableReader& table, const StreamWait& stream,
                  std::vector<Suspect> suspects) {
  Rechecked result;
  for (int number = 1; !suspects.empty(); ++number) {
    Round round = run_round(table, stream, std::exchange(suspects, {}));
    for (Suspect& suspect : round.moving) {
      suspect.still_rounds = 0;
      const bool again = number < (suspect.follows ? kRounds : kRoundsIfFrozen);
      std::vector<Suspect>& outcome = suspect.follows ? result.moving : result.differing;
      (again ? suspects : outcome).push_back(std::move(suspect));
    }
    for (Suspect& suspect : round.differing) {
      const bool doubtful = round.busy && absent(suspect) && ++suspect.still_rounds < kRounds;
      (doubtful ? suspects : result.differing).push_back(std::move(suspect));
    }
  }
  return result;
}

Difference::Kind kind_of(const Suspect& suspect) {
  if (suspect.stored.rows == 0) return Difference::Kind::kMissing;
  return suspect.source.tally.rows == 0 ? Difference::Kind::kExtra : Difference::Kind::kDifferent;
}

// In stream-only mode, the rows from before the start are meant to be missing.
bool is_intended(const Comparison& comparison, const Suspect& suspect) {
  return kind_of(suspect) == Difference::Kind::kMissing && !comparison.state.loaded;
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
    // The stream could go on from its slot, and no change would outrank a version by the clock.
    if (!comparison.stream.setup.streams() && !comparison.state.is_versioned_by_clock()) {
      fail(Fault::kConfig, "it has been streamed; repair it in that mode, or run walferry first");
    }
    // Strictly above, since the rows at fault may have been loaded at the log's present end.
    position = postgres::durable_position(source, postgres::log_end(source));
    decoded = source.charset() != nullptr;
  });
  if (!await_writers(table.pool(), comparison.desired.shape, table.pool().endpoint().timeout)) {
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

// Gives those that still differ afterwards.
std::vector<Suspect> mend(const Comparison& comparison, const std::vector<Suspect>& differing,
                          TableVerdict& verdict) {
  comparison.require_unchanged();
  comparison.require_same_history();
  repair(comparison, differing);
  std::vector<Suspect> left = recheck(comparison.table, comparison.stream, differing).differing;
  Hashes unmended;
  for (const Suspect& suspect : left) unmended.insert(suspect.hash);
  for (const Suspect& suspect : differing) {
    if (!unmended.contains(suspect.hash))
      ++verdict.mended[static_cast<std::size_t>(kind_of(suspect))];
  }
  return left;
}

std::vector<Suspect> find_differences(const Comparison& comparison, TableVerdict& verdict) {
  SpoolSpace space{kSpoolMemory, spool_directory(comparison.config.stream)};
  DigestJoin join(space, kPartBytes);
  verdict.rows = comparison.table.read_all(join, space, [&] { comparison.stream.briefly(); });

  const bool keeps_any_row = !kept_below(comparison.state, comparison.desired);
  std::vector<Suspect> differing;
  std::vector<Suspect> lot;
  std::size_t lot_bytes = 0;
  const auto settle_lot = [&] {
    Rechecked result = recheck(comparison.table, comparison.stream, std::exchange(lot, {}));
    lot_bytes = 0;
    verdict.moving += result.moving.size();
    std::vector<Suspect> found;
    for (Suspect& suspect : result.differing) {
      // A row that was deleted while it was being checked.
      if (keeps_any_row && kind_of(suspect) == Difference::Kind::kExtra) {
        verdict.kept += suspect.stored.rows;
      } else if (!is_intended(comparison, suspect)) {
        found.push_back(std::move(suspect));
      }
    }
    if (comparison.mends_at_once && !found.empty()) found = mend(comparison, found, verdict);
    std::ranges::move(found, std::back_inserter(differing));
    return differing.size() <= kMostDifferences;
  };
  const auto doubt = [&](Suspect suspect) {
    lot_bytes += sizeof suspect + suspect.key.size();
    lot.push_back(std::move(suspect));
    return lot_bytes < kLotBytes || settle_lot();
  };
  KeptRows kept(comparison, verdict, doubt);
  const bool whole = join.drain([&](Mismatch mismatch) {
    if (kept.may_explain(mismatch)) return kept.add(std::move(mismatch));
    Suspect suspect{mismatch.hash, {}, {mismatch.source}, mismatch.stored};
    if (is_intended(comparison, suspect)) return true;
    suspect.key = comparison.table.key_of(std::move(mismatch));
    return doubt(std::move(suspect));
  });
  verdict.cut_short = !whole || !kept.settle() || !settle_lot();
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

}  // namespace

void require_current_answers(const Comparison& comparison) {
  if (!comparison.table.target().may_be_stale()) return;
  fail(Fault::kTransient,
       "some rows differ, but max_staleness lets BigQuery answer with older ones; verify with that "
       "setting off");
}

void compare(const Comparison& comparison, TableVerdict& verdict) {
  if (!comparison.state.loaded) {
    verdict.notes.emplace_back("missing rows are not reported: stream_only mode never loaded any");
  }
  std::vector<Suspect> differing = find_differences(comparison, verdict);
  verdict.exact = comparison.table.count_exact();
  if (differing.empty()) return;
  comparison.require_unchanged();
  require_current_answers(comparison);
  // Shorter keys first puts numbers in their order.
  std::ranges::sort(differing, {}, [](const Suspect& suspect) {
    return std::tuple(kind_of(suspect), suspect.key.size(), std::string_view(suspect.key));
  });
  record(comparison, differing, {}, verdict);
  if (comparison.state.shape.is_watched()) {
    verdict.notes.emplace_back(
        "some of its children are not streamed, so their latest changes may be yet to come");
  }
  if (!comparison.repairs || verdict.cut_short) return;
  if (comparison.state.spec.has_child_column()) {
    fail(Fault::kRejected,
         "not repaired: its key does not say which child a row is in; run `walferry "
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
