#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_buffer.h"
#include "model/history.h"
#include "model/row_batch.h"
#include "model/schema.h"

namespace walferry {

// Values of one column that the destination could not hold as they were.
struct Alteration {
  std::string column;
  std::string rule;  // What was done, as in "NaN stored as NULL".
  std::uint64_t count = 0;
  std::vector<std::string> keys;  // From describe_key, for the first few of them.
};

// Counts one value of `rows`, whose columns are those of `spec`.
void count_alteration(std::vector<Alteration>& alterations, std::string_view rule,
                      const TableSpec& spec, const RowBatch& rows, std::size_t row,
                      std::size_t column);
// One warning for each. `label` names the table.
void log_alterations(std::string_view label, std::span<const Alteration> alterations);

// Rows of a load that a target has encoded while they were in the processor's cache. That takes
// about half the memory of a RowBatch. They have one version, and none is a delete marker.
struct PackedRows {
  std::size_t rows = 0;
  // Each `pack` adds the same number of sections. What is in them is the target's business.
  ByteBuffer bytes;
  std::vector<std::size_t> section_ends;
  // For each column, how many elements its arrays have.
  std::vector<std::uint64_t> elements;
  Version version;
  std::vector<Alteration> alterations;

  // Keeps the memory.
  void clear() {
    ByteBuffer kept = std::move(bytes);
    kept.clear();
    *this = {.bytes = std::move(kept)};
  }
};

// A physical table made ready for the rows of one spec. Immutable: DDL yields a new one.
class Target {
 public:
  Target(TableSpec spec, std::string id) : spec_(std::move(spec)), id_(std::move(id)) {}
  virtual ~Target() = default;

  [[nodiscard]] const TableSpec& spec() const { return spec_; }
  // Identifies the physical table through renames and swaps. A table that is dropped and made
  // again has another. The members of a unified table share one.
  [[nodiscard]] const std::string& id() const { return id_; }
  // Whether queries can miss the rows that are written now.
  [[nodiscard]] virtual bool may_be_stale() const { return false; }
  // Whether readers pay for hiding rows below its floor until RowWriter::sweep has been called.
  [[nodiscard]] virtual bool awaits_sweep() const { return false; }
  // Whether the column's values may be given as RowBatch's numbers.
  [[nodiscard]] virtual bool takes_numbers(std::size_t /*column*/) const { return false; }
  // Whether it has a `pack`, which adds to `packed` and refuses the keys that a write would.
  [[nodiscard]] virtual bool packs() const { return false; }
  virtual void pack(const RowBatch& /*rows*/, PackedRows& /*packed*/) const {}

 private:
  TableSpec spec_;
  std::string id_;
};
using TargetPtr = std::shared_ptr<const Target>;

// Rows on their way to a target. Their columns are those of the target's spec, in order.
struct Delivery {
  const Target* target = nullptr;
  const RowBatch* rows = nullptr;
  std::vector<Alteration> alterations;  // Filled in by a write that succeeds.
  // One of the many batches of a large load. No key comes twice in it.
  bool bulk = false;
  // More rows, from a target with the same spec.
  const PackedRows* packed = nullptr;
  // For a history, in the order of the log. Never empty then.
  std::span<const CommitTime> times;
  // Changes from the stream, which must not queue behind other rows.
  bool live = false;

  // A version that no commit has, as a load's does not, gets the time of the nearest before it.
  [[nodiscard]] Moment time_of(Version version) const {
    const auto after =
        std::ranges::upper_bound(times, version.commit_lsn(), {}, &CommitTime::commit);
    return (after == times.begin() ? after : after - 1)->time;
  }
};

}  // namespace walferry
