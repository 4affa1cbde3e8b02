#include "load/cancelled_rows.h"

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/each_of.h"
#include "config/config.h"
#include "model/column_diff.h"
#include "model/values.h"

namespace walferry {
namespace {

// These bound the memory, the length of a query, and a write that no destination divides.
constexpr std::size_t kMostRemovals = 50'000;
constexpr std::size_t kMostHashesNamed = 2'000;
constexpr std::size_t kBytesInWrite = kMiB;

// The oldest of the rows that it is given.
class OldestRows {
 public:
  // The hash, the commit, whether it was streamed, and the row's number.
  using Age = std::tuple<std::string, std::uint64_t, bool, std::string>;

  // `row` has values only in the columns that locate it.
  void add(Age age, const RowBatch& row, std::size_t most) {
    std::string& values = rows_[std::move(age)];
    for (std::size_t at = 0; at < row.width(); ++at) {
      if (const Cell value = row.cell(0, at)) (values += *value) += '\0';
    }
    if (rows_.size() > most) rows_.erase(std::prev(rows_.end()));
  }

  [[nodiscard]] const std::map<Age, std::string>& rows() const { return rows_; }

 private:
  std::map<Age, std::string> rows_;
};

class Cancellation {
 public:
  Cancellation(const LoadTools& tools, const Target& target, Version floor, Version horizon)
      : tools_(tools), target_(target), floor_(floor), horizon_(horizon) {}

  bool run(const std::shared_ptr<TableChannel>& channel) {
    OldestRows removals;
    read({{kRemovesColumn, {"t"}}},
         [&](const RowBatch& row) { removals.add(age_of(row), row, kMostRemovals); });
    const bool all = removals.rows().size() < kMostRemovals;
    std::map<std::string, Equals> by_hash;
    for (const auto& [age, values] : removals.rows()) ++by_hash[std::get<0>(age)].most;
    if (by_hash.empty()) return true;
    removals = {};
    find_pairs(by_hash);

    RowBatch markers(spec_.columns.size());
    for (const auto& [hash, equals] : by_hash) {
      auto row = equals.rows.rows().begin();
      for (const auto& [age, values] : equals.removals.rows()) {
        if (row == equals.rows.rows().end()) break;
        add_marker(values, markers);
        add_marker((row++)->second, markers);
        if (markers.bytes() < kBytesInWrite) continue;
        if (!tools_.write(channel, spec_, markers)) return false;
        markers.clear();
      }
    }
    return tools_.write(channel, spec_, markers) && all;
  }

 private:
  struct Equals {
    std::size_t most = 0;
    OldestRows removals;
    OldestRows rows;
  };

  void read(const std::vector<KeyBound>& bounds, const BatchVisitor& visit) const {
    tools_.destination.read_keys(target_, bounds, floor_, horizon_, visit);
  }

  // Both halves come from one query. Between two, an earlier try could delete a pair, whose removal
  // would then cancel a second row.
  void find_pairs(std::map<std::string, Equals>& by_hash) const {
    std::vector<KeyBound> bounds;
    if (by_hash.size() <= kMostHashesNamed) {
      bounds.push_back({kHashColumn, each_of(by_hash, [](auto& entry) { return entry.first; })});
    }
    read(bounds, [&](const RowBatch& row) {
      const auto found = by_hash.find(std::string(value_in(row, kHashColumn)));
      if (found == by_hash.end()) return;
      Equals& equals = found->second;
      const bool removes = values::parse_bool(value_in(row, kRemovesColumn)).value_or(false);
      (removes ? equals.removals : equals.rows).add(age_of(row), row, equals.most);
    });
  }

  [[nodiscard]] std::string_view value_in(const RowBatch& row, ColumnId column) const {
    return row.cell(0, with_id(spec_.columns, column) - spec_.columns.data()).value_or("");
  }

  [[nodiscard]] OldestRows::Age age_of(const RowBatch& row) const {
    // A destination may have raised the rest of the version of a row that it has rewritten.
    return {std::string(value_in(row, kHashColumn)), row.version(0).commit,
            row.version(0).streamed(), std::string(value_in(row, kRowColumn))};
  }

  void add_marker(std::string_view values, RowBatch& markers) const {
    // No commit can be here, and it is above every row that has been read.
    markers.add_row({horizon_.commit - 1, Version::kLowestChange - 1}, true);
    for (const Column& column : spec_.columns) {
      const std::string_view value = values.substr(0, values.find('\0'));
      markers.add(column.locates ? Cell(value) : Cell());
      if (column.locates) values.remove_prefix(value.size() + 1);
    }
  }

  const LoadTools& tools_;
  const Target& target_;
  const TableSpec& spec_ = target_.spec();
  const Version floor_;
  const Version horizon_;
};

}  // namespace

bool delete_cancelled_rows(const LoadTools& tools, const std::shared_ptr<TableChannel>& channel,
                           const Target& target, Version floor, Version horizon) {
  return Cancellation(tools, target, floor, horizon).run(channel);
}

}  // namespace walferry
