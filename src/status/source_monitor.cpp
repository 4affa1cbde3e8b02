#include "status/source_monitor.h"

#include <algorithm>
#include <utility>

#include "write/table_channel.h"
#include "postgres/catalog/server.h"

namespace walferry {
namespace {

std::map<std::shared_ptr<TableMonitor>, std::string> write_errors(
    const std::set<std::shared_ptr<TableChannel>>& channels) {
  std::map<std::shared_ptr<TableMonitor>, std::string> errors;
  for (const std::shared_ptr<TableChannel>& channel : channels) {
    if (const auto trouble = channel->trouble()) errors.emplace(channel->monitor.get(), trouble->message);
  }
  return errors;
}

}  // namespace

std::string label_of(const std::string& source, const TableStatus& table) {
  return source + ": " + table.source_table.text() +
         (table.record_source ? " into " + table.destination_table.text() : "");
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

void SourceMonitor::set_state(SourceState state, const std::string& error) {
  status.with([&](SourceStatus& shown) {
    shown.state = state;
    shown.error = error;
  });
}

SourceStatus SourceMonitor::snapshot() const {
  SourceStatus shown = status.get();
  if (would_be_synchronous && shown.state == SourceState::kRunning) {
    shown.state = SourceState::kFailing;
    shown.error = postgres::kSynchronousProblem;
  }
  // Asked of the channels, since the session that would pass them on may be held up.
  const auto errors = write_errors(channels.get());
  for (const auto& [key, monitor] : tables.get()) {
    TableStatus& table = shown.tables.emplace_back(monitor->get());
    if (const auto error = errors.find(monitor); error != errors.end()) {
      show_failure(table, error->second);
    }
  }
  if (const std::shared_ptr<const AckTracker> positions = acks.get()) {
    shown.received = positions->received().lsn;
    shown.stored = positions->stored().lsn;
    if (const auto oldest = positions->oldest_unstored()) {
      const std::chrono::duration<double> age = std::chrono::system_clock::now() - *oldest;
      shown.lag_seconds = std::max(age.count(), 0.0);
    }
  }
  if (shown.slot && shown.state != SourceState::kRunning && shown.state != SourceState::kStandby) {
    shown.lag_seconds = std::max(shown.lag_seconds, shown.slot->seconds_unread);
  }
  return shown;
}

}  // namespace walferry
