#include <algorithm>
#include <future>
#include <thread>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "postgres/catalog/server.h"
#include "verify/compare.h"

namespace walferry::verify {
namespace {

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
  std::ranges::copy_if(suspects, std::back_inserter(watched), absent);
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
void await_commits(const TableReader& table) {
  if (table.await_writers(kLongestCommit)) return;
  const bool synchronous = table.pool().use([&](postgres::Connection& source) {
    return !source.query("SHOW synchronous_standby_names").front().text(0).empty();
  });
  if (synchronous && !table.await_writers(table.pool().endpoint().timeout)) {
    fail(Fault::kTransient,
         "some keys differ, but an open transaction may have committed them and be waiting for a "
         "synchronous standby; see pg_stat_activity");
  }
}

struct Round {
  std::vector<Suspect> differing;
  std::vector<Suspect> moving;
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

  await_commits(table);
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

}  // namespace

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

}  // namespace walferry::verify
