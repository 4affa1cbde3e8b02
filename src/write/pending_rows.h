#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "write/chunk.h"

namespace walferry {

// One row of a batch in the target's shape.
struct RowRef {
  const RowBatch* batch = nullptr;
  std::size_t row = 0;

  [[nodiscard]] Cell cell(std::size_t column) const { return batch->cell(row, column); }
  [[nodiscard]] Version version() const { return batch->version(row); }
  [[nodiscard]] bool deleted() const { return batch->deleted(row); }
};

// One of a row's changes, and the way back through those before it, whatever their keys.
struct EarlierChange {
  RowRef change;
  const EarlierChange* before = nullptr;
};

// The last change to a key, which cannot be written as it came.
struct PendingRow {
  RowRef change;

  // For each column that the stream left out, the earlier change that has its value, if any.
  std::map<std::size_t, std::optional<RowRef>> left_out;
  // The earliest of these changes to the same row, through any change of key. The copy has the
  // row's previous version under this one's key. None for a row that is new to the copy.
  std::optional<RowRef> first_change;
  // An earlier try may have stored one of these, in place of that previous version.
  const EarlierChange* earlier = nullptr;
  // Whether the copy's previous version is deleted along with these changes.
  bool moved = false;

  [[nodiscard]] bool lacks_values() const;
};

// Follows each row through a run of chunks, and divides them into the rows that can be written and
// those that cannot yet. Of the latter only a key's last change is kept. No I/O.
class PendingRows {
 public:
  // The chunks must outlive this. No value is taken from a commit below `loaded_at`: the table may
  // have been loaded again for the very reason that its values changed unseen.
  PendingRows(std::span<const Chunk> chunks, const TableSpec& spec, Lsn loaded_at);

  [[nodiscard]] const std::vector<PendingRow>& pending() const { return pending_; }
  // With every delete marker.
  [[nodiscard]] RowBatch take_complete() { return std::move(complete_); }

 private:
  void add(const Chunk& chunk);
  void add(PendingRow row, bool after_own_marker);
  void inherit(PendingRow& row, const PendingRow& previous);

  const TableSpec& spec_;
  const Lsn loaded_at_;
  std::deque<RowBatch> reshaped_;
  std::deque<EarlierChange> earlier_;
  std::map<std::string, PendingRow, std::less<>> latest_;
  // What the last delete marker has replaced, or the marker itself if that is in the copy.
  PendingRow replaced_;
  bool replaced_is_stored_ = false;
  std::vector<PendingRow> pending_;
  RowBatch complete_;
};

}  // namespace walferry
