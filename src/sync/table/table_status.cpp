// How far a table's readers are behind, how it serves a wait, and what it shows of itself.

#include <algorithm>
#include <utility>

#include "sync/table/table_sync.h"

namespace walferry {
namespace {

// A copy that its method calls for is no news, unless it leaves readers behind for longer.
constexpr std::chrono::minutes kUsualAge{1};

// Whether it was made after that catalog was read, and has not taken an older table's place.
bool is_younger(const DesiredTable& table, const postgres::Catalog& catalog) {
  return !catalog.entries.contains(table.shape.oid) &&
         std::ranges::none_of(catalog.entries, [&](const auto& entry) {
           return entry.second.name == table.source_table;
         });
}

}  // namespace

const char* TableSync::what_readers_lack() const {
  if (!desired_) return retire_at_ ? "its last changes are being stored" : "it cannot be copied";
  if (context_.setup.streams() && !published()) return "it is not published yet";
  switch (phase()) {
    case Phase::kStopped:
    case Phase::kCreating:
    case Phase::kPositioning:
      return record_.loaded ? "it waits to be loaded again" : "it waits to be loaded";
    case Phase::kAltering: return "its columns are being changed";
    case Phase::kOpening: return "it is being looked for in the destination";
    case Phase::kExposing: return "readers are being switched to its new rows";
    case Phase::kLoading: return what_a_load_is_doing();
    case Phase::kStreaming: break;
  }
  if (!record_.truncations.empty()) return "a TRUNCATE is being applied";
  // A pipe's readers use the table itself, which has no floor.
  if (record_.spec.pipe_types && record_.unswept) return "its former rows are being deleted";
  return views_behind_ ? "its union view is being changed" : nullptr;
}

const char* TableSync::what_a_load_is_doing() const {
  if (load_ && load_->stage() == LoadRun::Stage::kAwaitingWriters) {
    return "its load waits for open transactions to end";
  }
  if (!record_.loads_whole()) return "some of its partitions are being loaded";
  return record_.loaded ? "it is being loaded again" : "it is being loaded";
}

bool TableSync::is_followed() const {
  if (!desired_ || !channel_ || !context_.setup.streams()) return false;
  if (what_readers_lack() == nullptr) return true;
  return record_.continuous && resynced_shape_ == record_.shape &&
         (record_.stale || !record_.is_staged()) && record_.truncations.empty() &&
         !record_.altering_from;
}

void TableSync::note_currency(Tick& tick) {
  if (desired_ && desired_->views == joined_) views_behind_ = false;
  if (!record_.continuous) resynced_shape_.reset();
  const bool followed = is_followed();
  const bool is_recopied = record_.shape.method == Method::kRecopy;
  const bool is_history = (desired_ ? desired_->spec : record_.spec).history != 0;
  if (!followed && !retire_at_ && !is_recopied && !is_history) tick.readers_lack_changes = true;

  const std::chrono::seconds staleness(record_.spec.max_staleness_seconds);
  const Clock::time_point written = followed ? channel_->get()->last_stored.load() : tick.now;
  if (channel_ &&
      (std::exchange(last_write_, written) != written || channel_->get()->buffered_bytes != 0)) {
    stale_until_ = tick.now + staleness;
  }
  const bool may_be_stale = tick.now < stale_until_;

  followed_by_ = nullptr;
  std::optional<WallTime> as_of;
  if (is_recopied) {
    // Until a load is exposed, readers have what they had.
    if (!record_.unexposed && context_.setup.streams()) as_of = watch_.as_of();
  } else if (followed) {
    as_of = tick.read_until;
    const auto oldest = tick.backlog.oldest.find(channel());
    if (oldest != tick.backlog.oldest.end()) as_of = std::min(as_of, std::optional(oldest->second));
    if (record_.shape.is_watched()) {
      as_of = std::min(as_of, watch_.as_of());
    } else if (as_of && tick.looks_are_fresh && !may_be_stale && !is_history) {
      followed_by_ = channel();
    }
  }
  if (as_of && may_be_stale) *as_of -= staleness;
  as_of_ = std::max(as_of_, as_of);
}

void TableSync::forget_currency() {
  as_of_.reset();
  watch_.forget_age();
  sealer_.forget_age();
  monitor_->with([](TableStatus& status) { status.as_of.reset(); });
}

void TableSync::choose_wait_goal(const Tick& tick) {
  const std::uint64_t awaited =
      tick.wait_goal == nullptr ? 0 : monitor_->with([&](const TableStatus& status) {
        return tick.now < status.awaited_until ? status.awaited_ticket : 0;
      });
  if (awaited <= reached_ticket_) {
    wait_goal_.reset();
  } else if (!wait_goal_ && tick.wait_goal->ticket >= awaited) {
    wait_goal_ = *tick.wait_goal;
    goal_stored_at_.reset();
    if (unwatched_) recheck();
  }
  unwatched_ = unwatched_ || tick.idle_since;
  goal_lacks_ = nullptr;
  const bool presses = wait_goal_ && !goal_stored_at_;
  watch_.demand(presses ? std::optional(wait_goal_->asked) : std::nullopt);
}

const char* TableSync::what_the_goal_lacks(Tick& tick) {
  if (retire_at_ && !channel_) return nullptr;
  if (desired_ && !record_.loaded && is_younger(*desired_, *wait_goal_->catalog)) return nullptr;
  // With nothing on its way, that spares a search through the other tables' changes.
  const bool is_quiet = channel_ && channel()->buffered_bytes == 0 &&
                        !tick.backlog.oldest.contains(channel()) &&
                        tick.backlog.received >= wait_goal_->position;
  // Before all else, since this is what hurries the writes.
  const bool stored = is_quiet || (channel_ && channel_->has_stored(tick, wait_goal_->position));
  if (const char* lack = what_readers_lack()) return lack;
  if (!stored) return "its changes are not all stored yet";
  if (unwatched_ || inspection_due_ || desired_->views != joined_) {
    return "its views are being checked";
  }
  if (watches() && !watch_.meets_demand()) return "its rows are being compared with the source's";
  if (has_history() && sealer_.shown_at() < wait_goal_->asked) {
    return "its _snapshot has yet to move on";
  }
  return nullptr;
}

void TableSync::pursue_wait_goal(Tick& tick) {
  if (!goal_stored_at_) {
    goal_lacks_ = what_the_goal_lacks(tick);
    if (goal_lacks_ != nullptr) return;
    goal_stored_at_ = tick.now;
  }
  const std::chrono::seconds staleness(record_.spec.max_staleness_seconds);
  if (tick.now < std::min(stale_until_, *goal_stored_at_ + staleness)) {
    goal_lacks_ = "max_staleness lets queries miss its latest changes";
    return;
  }
  reached_ticket_ = std::exchange(wait_goal_, std::nullopt)->ticket;
  // A later ticket may be waiting.
  tick.wake_soon();
}

void TableSync::note_arrival() {
  const Phase now = phase();
  if (now == Phase::kLoading) {
    const bool began = load_ && load_->stage() > LoadRun::Stage::kQueued;
    if (began) arriving_ = record_.load->reload ? TableState::kReloading : TableState::kLoading;
    if (!arriving_) arriving_ = TableState::kWaiting;
  } else if (now == Phase::kStreaming && desired_ && desired_->views == joined_ &&
             (!has_history() || sealer_.is_announced())) {
    arriving_.reset();
  }
}

void TableSync::show() {
  note_arrival();
  std::optional<Trouble> problem = own_trouble();
  const char* lack = goal_lacks_;
  if (is_premature(trouble())) {
    problem.reset();
    lack = "the destination does not take rows for its new table or columns yet";
  }
  const bool is_routine = routine_reload_ && as_of_ > std::chrono::system_clock::now() - kUsualAge;
  if (lack == nullptr && !is_routine && !retire_at_ && !is_followed()) {
    lack = what_readers_lack();
  }
  monitor_->with([&](TableStatus& status) {
    status.history = (desired_ ? desired_->spec : record_.spec).history != 0;
    status.method = (desired_ ? desired_->shape : record_.shape).method;
    // What an earlier session has given readers, they still have.
    status.as_of = status.history ? sealer_.shown_at() : std::max(status.as_of, as_of_);
    status.followed_by = followed_by_;
    status.behind = lack == nullptr ? "" : lack;
    status.reached_ticket = std::max(status.reached_ticket, reached_ticket_);
    status.state =
        arriving_.value_or(context_.setup.streams() ? TableState::kStreaming : TableState::kLoaded);
    if (problem || retire_at_) status.state = problem ? TableState::kFailing : TableState::kDropped;
    status.error = problem ? problem->message : obstacle_;
  });
}

}  // namespace walferry
