#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>

#include "base/timing.h"
#include "model/row_batch.h"

namespace walferry {

// Every read of a fresh table goes through all of its overlay, so an overlay has little room. The
// channels of one physical table share it.
struct OverlayRoom {
  static constexpr std::size_t kRows = 10'000;
  static constexpr std::size_t kBytes = std::size_t{4} << 20;
  // What has filled it once, a backlog or heavy traffic, would at once fill it again.
  static constexpr std::chrono::seconds kRest{3};

  std::mutex mutex;
  std::size_t rows = 0;
  std::size_t bytes = 0;
  Clock::time_point closed_until;
};

// What one channel has put into an overlay and not yet trimmed. Thread-safe.
class OverlayShare {
 public:
  explicit OverlayShare(std::shared_ptr<OverlayRoom> room) : room_(std::move(room)) {}
  ~OverlayShare() {
    const std::lock_guard lock(room_->mutex);
    while (!entries_.empty()) give_back_oldest();
  }
  OverlayShare(const OverlayShare&) = delete;
  OverlayShare& operator=(const OverlayShare&) = delete;

  // Takes room for the rows, if there is any. They come in the order of their versions.
  [[nodiscard]] bool admit(const RowBatch& rows, Clock::time_point now) {
    const std::lock_guard lock(room_->mutex);
    if (rows.empty() || now < room_->closed_until) return false;
    if (room_->rows + rows.rows() > OverlayRoom::kRows ||
        room_->bytes + rows.bytes() > OverlayRoom::kBytes) {
      room_->closed_until = now + OverlayRoom::kRest;
      return false;
    }
    room_->rows += rows.rows();
    room_->bytes += rows.bytes();
    entries_.push_back({rows.version(rows.rows() - 1), rows.rows(), rows.bytes()});
    return true;
  }

  // Admits nothing for a while, from any channel.
  void rest(Clock::time_point now) const {
    const std::lock_guard lock(room_->mutex);
    room_->closed_until = now + OverlayRoom::kRest;
  }
  [[nodiscard]] bool empty() const {
    const std::lock_guard lock(room_->mutex);
    return entries_.empty();
  }
  [[nodiscard]] bool has_rows_below(Version version) const {
    const std::lock_guard lock(room_->mutex);
    return !entries_.empty() && entries_.front().last < version;
  }
  void trimmed(Version below) {
    const std::lock_guard lock(room_->mutex);
    while (!entries_.empty() && entries_.front().last < below) give_back_oldest();
  }

 private:
  struct Entry {
    Version last;
    std::size_t rows = 0;
    std::size_t bytes = 0;
  };

  void give_back_oldest() {
    room_->rows -= entries_.front().rows;
    room_->bytes -= entries_.front().bytes;
    entries_.pop_front();
  }

  const std::shared_ptr<OverlayRoom> room_;
  std::deque<Entry> entries_;
};

}  // namespace walferry
