#include "pipeline/board.h"

#include <algorithm>
#include <utility>

#include "pipeline/feed.h"
#include "postgres/server.h"

namespace walferry {
namespace {

std::map<std::shared_ptr<TableBoard>, std::string> write_errors(
    const std::set<std::shared_ptr<Feed>>& feeds) {
  std::map<std::shared_ptr<TableBoard>, std::string> errors;
  for (const std::shared_ptr<Feed>& feed : feeds) {
    if (const auto trouble = feed->trouble()) errors.emplace(feed->board.get(), trouble->message);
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

std::shared_ptr<TableBoard> SourceBoard::table(const BoardKey& key) {
  return tables.with([&](auto& all) {
    std::shared_ptr<TableBoard>& board = all[key];
    if (!board) {
      board = std::make_shared<TableBoard>(
          TableStatus{key.second, key.first.name, key.first.record_source});
    }
    return board;
  });
}

void SourceBoard::set_state(SourceState state, const std::string& error) {
  status.with([&](SourceStatus& shown) {
    shown.state = state;
    shown.error = error;
  });
}

SourceStatus SourceBoard::snapshot() const {
  SourceStatus shown = status.get();
  if (would_be_synchronous && shown.state == SourceState::kRunning) {
    shown.state = SourceState::kFailing;
    shown.error = postgres::kSynchronousProblem;
  }
  // Asked of the feeds, since the session that would pass them on may be held up.
  const auto errors = write_errors(feeds.get());
  for (const auto& [key, board] : tables.get()) {
    TableStatus& table = shown.tables.emplace_back(board->get());
    if (const auto error = errors.find(board); error != errors.end()) {
      show_failure(table, error->second);
    }
  }
  if (const std::shared_ptr<const Ledger> positions = ledger.get()) {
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
