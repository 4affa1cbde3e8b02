#include "status/source_monitor.h"

#include <algorithm>
#include <utility>

#include "postgres/catalog/server.h"
#include "status/reply_watch.h"

namespace walferry {
namespace {

// A stream that is behind by less is not worth a word.
constexpr double kNotableSeconds = 5;

void follow_source(SourceStatus& source, bool has_session, bool destination_answers) {
  const char* trouble = shared_trouble(source.state, destination_answers);
  for (TableStatus& table : source.tables) {
    if (!table.is_copied() || table.state == TableState::kLoaded) continue;
    if (table.state == TableState::kFailing) {
      table.behind = "it is failing";
    } else if (trouble != nullptr) {
      table.behind = trouble;
      // A load needs no stream, and may be going on.
      if (has_session && table.state != TableState::kStreaming) continue;
      table.state =
          source.state == SourceState::kPaused ? TableState::kPaused : TableState::kStalled;
    }
  }
}

// `stream` is how far the stream is behind, if there is one and that is known.
void settle_lag(TableStatus& table, std::optional<double> stream,
                const AckTracker::Backlog& backlog) {
  if (!table.is_copied() || !table.as_of) return;
  table.lag_seconds = seconds_since(*table.as_of);
  if (table.followed_by == nullptr || !stream) return;
  const auto oldest = backlog.oldest.find(table.followed_by);
  const double waited = oldest == backlog.oldest.end() ? 0 : seconds_since(oldest->second);
  table.lag_seconds = std::min(*table.lag_seconds, std::max(*stream, waited));
  if (table.behind.empty() && *stream > kNotableSeconds) table.behind = "the stream is behind";
}

void show_silence(SourceStatus& source, Clock::time_point silent_since) {
  const auto now = Clock::now();
  const bool reads =
      source.state == SourceState::kRunning || source.state == SourceState::kConnecting;
  if (reads && silent_since < now - ReplyWatch::kLongSilence) {
    source.state = SourceState::kFailing;
    source.error = fmt::format(
        "its WAL sender has sent nothing for {} s; see pg_stat_replication, and the network",
        duration_cast<std::chrono::seconds>(now - silent_since).count());
  } else if (source.state == SourceState::kStandby && source.slot && source.slot->stuck) {
    source.error =
        "whatever holds this source confirms nothing; see the active walferry or, if there is "
        "none, end the slot's active_pid in pg_replication_slots";
  }
}

std::vector<Order> queued_orders(const ControlRequest& news, const Requests& held,
                                 SourceState state) {
  std::set<Order> orders = reloads_in(held);
  for (const Order& order : news.withdrawn) orders.erase(order);
  orders.merge(reloads_in(news));
  const bool is_paused = state == SourceState::kPaused;
  if (news.pause.value_or(held.paused)) {
    if (news.pause || !is_paused) orders.insert({Order::Action::kPause});
  } else if (is_paused || (news.pause && state != SourceState::kRunning)) {
    orders.insert({Order::Action::kResume});
  }
  return {orders.begin(), orders.end()};
}

}  // namespace

const char* shared_trouble(SourceState state, bool destination_answers) {
  switch (state) {
    case SourceState::kPaused: return "its source is paused";
    case SourceState::kStopped: return "its source has stopped";
    case SourceState::kDone: return "its source is no longer read";
    default: break;
  }
  if (!destination_answers) return "the destination does not answer";
  if (state == SourceState::kFailing) return "its source is failing";
  return state == SourceState::kRunning ? nullptr : "its source is not being read yet";
}

void ControlRequest::add_earlier(ControlRequest earlier) {
  if (!pause) pause = earlier.pause;
  for (const Order& order : reloads_in(earlier)) {
    if (!withdrawn.contains(order)) set_reload(*this, order, true);
  }
  withdrawn.merge(earlier.withdrawn);
}

SlotStatus status_of(const std::optional<postgres::Slot>& slot) {
  if (!slot) return {};
  const Lsn end = slot->server_position;
  const auto behind = [end](Lsn from) { return from != 0 && end > from ? end - from : 0; };
  return {.exists = true,
          .active = slot->active,
          .server_position = end,
          .confirmed = slot->confirmed,
          .bytes_behind = behind(slot->confirmed),
          .retained_bytes = behind(slot->restart),
          .wal_status = slot->wal_status,
          .safe_wal_size = slot->safe_wal_size};
}

std::string label_of(const std::string& source, const TableStatus& table) {
  return source + ": " + table.source_table.text() +
         (table.record_source || table.history ? " into " + table.destination_table.text() : "");
}

void show_failure(TableStatus& table, const std::string& error) {
  if (std::exchange(table.state, TableState::kFailing) != TableState::kFailing) table.error = error;
}

std::shared_ptr<TableMonitor> SourceMonitor::table(const MonitorKey& key) {
  return tables.with([&](auto& all) {
    std::shared_ptr<TableMonitor>& monitor = all[key];
    if (!monitor) {
      monitor = std::make_shared<TableMonitor>(
          TableStatus{key.second, key.first.name, key.first.record_source});
    }
    return monitor;
  });
}

void SourceMonitor::end_session() {
  if (const std::shared_ptr<const AckTracker> positions = acks.exchange(nullptr)) {
    status.with([&](SourceStatus& shown) { shown.received = positions->received().lsn; });
  }
  status.with([](SourceStatus& shown) { shown.idle = false; });
  silent_since = Clock::time_point::max();
  waiters.with([](Waiters& waiting) { waiting.looked_ticket = 0; });
  for (const auto& [key, monitor] : tables.get()) {
    monitor->with([](TableStatus& shown) { shown.followed_by = nullptr; });
  }
}

void SourceMonitor::stand_by() {
  set_state(SourceState::kStandby);
  status.with([](SourceStatus& shown) { shown.mending = false; });
  tables.with([](auto& all) { all.clear(); });
  requests.with([this](ControlRequest& /*news*/) { held.exchange({}); });
}

bool SourceMonitor::withdraw(const Order& order) {
  const SourceState state = status.get().state;
  return requests.with([&](ControlRequest& news) {
    const Requests taken = held.get();
    if (order.action == Order::Action::kResume ||
        std::ranges::count(queued_orders(news, taken, state), order) == 0) {
      return false;
    }
    if (order.action == Order::Action::kPause) {
      news.pause = taken.paused ? std::optional(false) : std::nullopt;
    } else {
      set_reload(news, order, false);
      news.withdrawn.insert(order);
    }
    return true;
  });
}

SourceStatus SourceMonitor::snapshot(bool destination_answers) {
  // Together, or a pause could be seen as done that a resume has just overtaken.
  SourceStatus shown = requests.with([this](const ControlRequest& news) {
    SourceStatus now = status.get();
    now.queued = queued_orders(news, held.get(), now.state);
    return now;
  });
  show_silence(shown, silent_since);
  for (const auto& [key, monitor] : tables.get()) {
    TableStatus& copy = shown.tables.emplace_back(monitor->get());
    if (!copy.write_error.empty()) show_failure(copy, copy.write_error);
  }

  const std::shared_ptr<const AckTracker> positions = acks.get();
  const AckTracker::Backlog backlog = positions ? positions->backlog() : AckTracker::Backlog{};
  std::optional<double> stream;
  if (positions) {
    shown.received = backlog.received;
    const auto reach = timeline.with([&](LogTimeline& log) {
      return log.reach(backlog.received, backlog.reading_at, std::chrono::system_clock::now());
    });
    if (reach) stream = reach->current ? 0 : seconds_since(reach->as_of);
  }
  follow_source(shown, positions != nullptr, destination_answers);
  for (TableStatus& copy : shown.tables) settle_lag(copy, stream, backlog);
  if (std::ranges::any_of(shown.tables, &TableStatus::is_copied)) {
    shown.lag_seconds = 0;
  } else if (shown.state == SourceState::kRunning) {
    shown.lag_seconds = stream;
  }
  take_worst_lag(shown);

  // Rows flow all the same, so its tables do not follow it in this.
  if (would_be_synchronous && shown.state == SourceState::kRunning) {
    shown.state = SourceState::kFailing;
    shown.error = postgres::kSynchronousProblem;
  }
  return shown;
}

}  // namespace walferry
