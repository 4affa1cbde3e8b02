#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "pipeline/board.h"
#include "pipeline/headroom.h"
#include "pipeline/selection.h"
#include "postgres/slot.h"

namespace walferry {

// Watches a source's slot, and guards the source against harm, on a connection and a thread of its
// own. They keep working when the stream and the destination are stuck.
class SlotWatch {
 public:
  // `break_session` closes the connections of a session that began before the given time.
  SlotWatch(const SourceSetup& setup, std::chrono::milliseconds timeout, SourceBoard& board,
            std::function<void(Clock::time_point)> break_session);

 private:
  void run(const std::stop_token& stop);
  void look(postgres::Connection& connection);
  void protect_writers(postgres::Connection& connection);
  void give_up_slot(postgres::Connection& connection, std::uint64_t retained);

  const SourceSetup& setup_;
  const std::chrono::milliseconds timeout_;
  SourceBoard& board_;
  const std::function<void(Clock::time_point)> break_session_;
  Headroom headroom_;
  Clock::time_point last_read_ = Clock::now();
  std::jthread thread_;
};

[[nodiscard]] SlotStatus status_of(const std::optional<postgres::Slot>& slot);

}  // namespace walferry
