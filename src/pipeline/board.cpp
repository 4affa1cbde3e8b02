#include "pipeline/board.h"

#include <algorithm>

#include "postgres/server.h"

namespace walferry {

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
  for (const auto& [key, board] : tables.get()) shown.tables.push_back(board->get());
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
