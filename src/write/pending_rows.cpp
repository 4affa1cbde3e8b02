#include "write/pending_rows.h"

#include <algorithm>

#include "write/write_request.h"

namespace walferry {
namespace {

bool needs_completion(const PendingRow& row) {
  return !row.change.deleted() && !row.left_out.empty();
}

}  // namespace

bool PendingRow::lacks_values() const {
  return std::ranges::any_of(left_out, [](const auto& column) { return !column.second; });
}

PendingRows::PendingRows(std::span<const Chunk> chunks, const TableSpec& spec, Lsn loaded_at)
    : spec_(spec), loaded_at_(loaded_at), complete_(spec.columns.size()) {
  for (const Chunk& chunk : chunks) add(chunk);
  for (auto& [key, row] : latest_) {
    if (needs_completion(row)) pending_.push_back(std::move(row));
  }
  latest_.clear();
}

void PendingRows::add(const Chunk& chunk) {
  const RowBatch& rows = has_columns_of(chunk, spec_)
                             ? chunk.rows
                             : reshaped_.emplace_back(reshape(chunk.rows, *chunk.columns, spec_));
  auto unknown = chunk.unknown.begin();
  for (std::size_t at = 0; at < rows.rows(); ++at) {
    PendingRow row{{&rows, at}};
    for (; unknown != chunk.unknown.end() && unknown->row == at; ++unknown) {
      const auto column =
          std::ranges::find(spec_.columns, (*chunk.columns)[unknown->column], &Column::id);
      if (column != spec_.columns.end()) row.left_out[column - spec_.columns.begin()];
    }
    // A change of key is a marker for the old key, one below the row's own version.
    const Version version = rows.version(at);
    add(std::move(row), at > 0 && rows.deleted(at - 1) &&
                            rows.version(at - 1) == Version{version.commit, version.change - 1});
  }
}

void PendingRows::add(PendingRow row, bool after_own_marker) {
  std::string scratch;
  const auto [latest, is_new] =
      latest_.try_emplace(std::string(join_key(spec_, *row.change.batch, row.change.row, scratch)));
  if (row.change.deleted()) {
    replaced_is_stored_ = is_new;
    replaced_ = is_new ? row : latest->second;
  } else if (!row.left_out.empty()) {
    row.moved = after_own_marker;
    if (after_own_marker ? replaced_is_stored_ : is_new) {
      row.first_change = after_own_marker ? replaced_.change : row.change;
    } else {
      inherit(row, after_own_marker ? replaced_ : latest->second);
    }
  }

  if (!needs_completion(row)) {
    complete_.add_row(row.change.version(), row.change.deleted());
    for (std::size_t at = 0; at < complete_.width(); ++at) complete_.add(row.change.cell(at));
  }
  latest->second = std::move(row);
}

void PendingRows::inherit(PendingRow& row, const PendingRow& previous) {
  // After a marker, the row has come back through a row filter and may have changed outside it.
  if (previous.change.deleted() || previous.change.version().commit_lsn() < loaded_at_) return;
  row.first_change = previous.first_change;
  row.earlier = &earlier_.emplace_back(EarlierChange{previous.change, previous.earlier});
  row.moved = row.moved || previous.moved;
  for (auto& [column, origin] : row.left_out) {
    const auto earlier = previous.left_out.find(column);
    origin = earlier == previous.left_out.end() ? previous.change : earlier->second;
  }
}

}  // namespace walferry
