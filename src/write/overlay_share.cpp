#include "write/overlay_share.h"

namespace walferry {

OverlayShare::~OverlayShare() {
  const std::lock_guard lock(room_->mutex);
  while (!entries_.empty()) give_back_oldest();
}

bool OverlayShare::admit(const RowBatch& rows, Clock::time_point now) {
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

void OverlayShare::rest(Clock::time_point now) const {
  const std::lock_guard lock(room_->mutex);
  room_->closed_until = now + OverlayRoom::kRest;
}

bool OverlayShare::empty() const {
  const std::lock_guard lock(room_->mutex);
  return entries_.empty();
}

bool OverlayShare::has_rows_below(Version version) const {
  const std::lock_guard lock(room_->mutex);
  return !entries_.empty() && entries_.front().last < version;
}

void OverlayShare::trimmed(Version below) {
  const std::lock_guard lock(room_->mutex);
  while (!entries_.empty() && entries_.front().last < below) give_back_oldest();
}

void OverlayShare::give_back_oldest() {
  room_->rows -= entries_.front().rows;
  room_->bytes -= entries_.front().bytes;
  entries_.pop_front();
}

}  // namespace walferry
