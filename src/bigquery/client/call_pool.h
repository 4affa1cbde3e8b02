#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <list>
#include <memory>

#include "base/timing.h"
#include "bigquery/client/storage_client.h"

namespace walferry::bigquery {

// A project may have 5,000 calls in a region, and walferry is not its only writer.
constexpr std::size_t kMostCalls = 900;
// How many of those may be spare ones, over all tables.
constexpr std::size_t kMostSpareCalls = 4 * kSpareCallsPerTable;

// Decides which call takes a request, and which calls stay open. No I/O, and not thread-safe.
//
// A call carries only 1 to 10 MB/s. So a table has one that is kept for live changes, and spare
// ones for bulk rows and for a backlog. A table gets one of each kind whatever the limits, which
// are kept by closing idle calls: only as many can be busy as there are threads that write.
//
// `Call` has `has_ended()`, and a `backlog` of unanswered bytes that falls as replies come.
template <typename Call>
class CallPool {
 public:
  // Adds `bytes` to the backlog of the call that it gives. `open(spare)` makes a new one.
  [[nodiscard]] std::shared_ptr<Call> choose(const AppendRoute& route, std::size_t bytes,
                                             Clock::time_point now, const auto& open) {
    note_backlogs();
    forget([&](const Entry& entry) {
      const auto limit = entry.spare ? kSpareIdleLimit : kIdleLimit;
      return (entry.is_idle() && now - entry.used > limit) ||
             (entry.serves(route) && entry.route.identity != route.identity);
    });
    auto chosen = entries_.end();
    if (!route.bulk) {
      chosen = least_busy(route, false);
      if (chosen == entries_.end()) chosen = add(route, false, now, open);
    }
    if (route.bulk || chosen->backlog >= kLiveBacklog) {
      auto spare = least_busy(route, true);
      if (spare == entries_.end() ? route.bulk || make_room(true, now)
                                  : !spare->is_idle() && may_add_spare(route, now)) {
        spare = add(route, true, now, open);
      }
      if (route.bulk || (spare != entries_.end() && spare->backlog < chosen->backlog)) {
        chosen = spare;
      }
    }
    chosen->used = now;
    chosen->call->backlog += bytes;
    entries_.splice(entries_.end(), entries_, chosen);
    return chosen->call;
  }

  // The calls for which `unwanted` holds take no more requests.
  void retire(const auto& unwanted) {
    forget([&](const Entry& entry) { return unwanted(*entry.call); });
  }

  // The project is over a quota, as others may have used up its calls. The limit falls to half of
  // what is open, and then doubles with each kRecovery.
  void back_off(Clock::time_point now) {
    lowered_to_ = std::max<std::size_t>(entries_.size() / 2, 1);
    lowered_at_ = now;
    note_backlogs();
    make_room(false, now);
  }

  void clear() { entries_.clear(); }

 private:
  // The service ends a call after ten idle minutes, and counts it against the quota until then.
  static constexpr std::chrono::seconds kIdleLimit{300};
  static constexpr std::chrono::seconds kSpareIdleLimit{30};
  static constexpr std::chrono::seconds kRecovery{30};
  // Live changes beyond this are a backlog, and no longer keep to their own call.
  static constexpr std::size_t kLiveBacklog = std::size_t{4} << 20;

  struct Entry {
    std::shared_ptr<Call> call;
    AppendRoute route;
    bool spare = false;
    Clock::time_point used;
    // The call's, as last noted.
    std::size_t backlog = 0;

    [[nodiscard]] bool is_idle() const { return backlog == 0; }
    [[nodiscard]] bool serves(const AppendRoute& other) const {
      return route.stream == other.stream && route.fields == other.fields;
    }
  };
  using Place = typename std::list<Entry>::iterator;

  // Replies come on another thread. A call that was chosen as busy must not then be closed as idle.
  void note_backlogs() {
    for (Entry& entry : entries_) entry.backlog = entry.call->backlog;
  }

  void forget(const auto& unwanted) {
    std::erase_if(entries_,
                  [&](const Entry& entry) { return entry.call->has_ended() || unwanted(entry); });
  }

  // Of equals, the one that was used last, so that calls which are not needed grow old.
  Place least_busy(const AppendRoute& route, bool spare) {
    auto best = entries_.end();
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->spare != spare || !entry->serves(route)) continue;
      if (best == entries_.end() || entry->backlog <= best->backlog) best = entry;
    }
    return best;
  }

  bool may_add_spare(const AppendRoute& route, Clock::time_point now) {
    const auto is_its = [&](const Entry& entry) { return entry.spare && entry.serves(route); };
    return count(is_its) < kSpareCallsPerTable && make_room(true, now);
  }

  Place add(const AppendRoute& route, bool spare, Clock::time_point now, const auto& open) {
    make_room(spare, now);
    return entries_.insert(entries_.end(), Entry{open(spare), route, spare, now});
  }

  // Closes the idle calls that were used longest ago. Gives whether one more then fits.
  bool make_room(bool for_spare, Clock::time_point now) {
    const auto close_one = [this](bool only_spare) {
      const auto idle = std::ranges::find_if(entries_, [&](const Entry& entry) {
        return entry.is_idle() && (entry.spare || !only_spare);
      });
      if (idle == entries_.end()) return false;
      entries_.erase(idle);
      return true;
    };
    const auto doublings = std::min<Clock::rep>((now - lowered_at_) / kRecovery, 16);
    while (entries_.size() >= std::min(kMostCalls, lowered_to_ << doublings)) {
      if (!close_one(false)) return false;
    }
    return !for_spare || count(&Entry::spare) < kMostSpareCalls || close_one(true);
  }

  [[nodiscard]] std::size_t count(const auto& matches) const {
    return static_cast<std::size_t>(std::ranges::count_if(entries_, matches));
  }

  // The one that was used longest ago is first.
  std::list<Entry> entries_;
  std::size_t lowered_to_ = kMostCalls;
  Clock::time_point lowered_at_;
};

}  // namespace walferry::bigquery
