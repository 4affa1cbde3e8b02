#include "pipeline/board.h"

#include <algorithm>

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
    const auto error = errors.find(board);
    if (error == errors.end() || table.state == TableState::kFailing) continue;
    table.state = TableState::kFailing;
    table.error = error->second;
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
