#include "clickhouse/column_changes.h"

#include <fmt/core.h>

#include <algorithm>

#include "clickhouse/sql.h"

namespace walferry::clickhouse {
namespace {

const Column* column_with(const TableSpec& spec, ColumnId id) {
  const auto found = std::ranges::find(spec.columns, id, &Column::id);
  return found == spec.columns.end() ? nullptr : &*found;
}

class Planner {
 public:
  Planner(const StoredColumns& actual, const Features& features)
      : actual_(&actual), features_(&features) {}

  [[nodiscard]] bool add(const Column& column, StoredColumn wanted, const StoredType& type) {
    const auto fill = backfill_clause(column, type, *features_);
    if (!fill || column.locates) return false;
    wanted.fill = *fill;
    if (const StoredColumn* present = find_column(*actual_, column.name)) {
      // Only an earlier try at this very change may have put it there.
      if (present->comment != wanted.comment || present->type != wanted.type) return false;
    } else {
      changes_.additions.push_back("ADD COLUMN " + wanted.definition() + place_);
    }
    place_ = " AFTER " + identifier(column.name);
    return true;
  }

  [[nodiscard]] bool keep(const Column& before, const Column& column, const StoredType& type) {
    const StoredColumn* present = find_column(*actual_, before.name);
    const bool renames = present != nullptr && before.name != column.name;
    if (present == nullptr) present = find_column(*actual_, column.name);
    if (present == nullptr || before.type.kind != column.type.kind) return false;
    // ClickHouse neither renames nor retypes a column of the sort key or the partitioning.
    if (!serves(present->type, type.text())) {
      auto nullable = parse_type(present->type);
      if (!nullable || before.locates) return false;
      nullable->nullable = true;
      if (!serves(nullable->text(), type.text())) return false;
      changes_.additions.push_back(
          fmt::format("MODIFY COLUMN {} {}", identifier(present->name), nullable->text()));
    }
    if (renames) {
      if (before.locates || find_column(*actual_, column.name) != nullptr) return false;
      changes_.renames.push_back(
          fmt::format("RENAME COLUMN {} TO {}", identifier(before.name), identifier(column.name)));
    }
    place_ = " AFTER " + identifier(present->name);
    return true;
  }

  void add_own(const StoredColumn& wanted) {
    if (find_column(*actual_, wanted.name) == nullptr) {
      changes_.additions.push_back("ADD COLUMN " + wanted.definition());
    }
  }

  void drop(const std::string& name) {
    if (find_column(*actual_, name) != nullptr) changes_.drops.push_back(name);
  }

  [[nodiscard]] const ColumnChanges& changes() const { return changes_; }

 private:
  const StoredColumns* actual_;
  const Features* features_;
  ColumnChanges changes_;
  std::string place_ = " FIRST";
};

}  // namespace

std::optional<ColumnChanges> plan_column_changes(const TableSpec& from, const TableSpec& to,
                                                 const StoredColumns& actual,
                                                 const Features& features) {
  const Design before = design_table(from, features);
  const Design after = design_table(to, features);
  if (before.layout != after.layout) return std::nullopt;

  Planner planner(actual, features);
  for (std::size_t at = 0; at < to.columns.size(); ++at) {
    const Column& column = to.columns[at];
    const Column* old = column_with(from, column.id);
    const bool possible = old != nullptr ? planner.keep(*old, column, after.types[at])
                                         : planner.add(column, after.columns[at], after.types[at]);
    if (!possible) return std::nullopt;
  }
  for (const Column& column : from.columns) {
    if (column_with(to, column.id) != nullptr) continue;
    if (column.locates) return std::nullopt;
    planner.drop(column.name);
  }
  // The columns for ClickPipes users follow from the others, so they can come and go in place.
  for (const StoredColumn& column : after.columns) {
    if (column.comment == kOurColumn) planner.add_own(column);
  }
  for (const StoredColumn& column : before.columns) {
    if (column.comment == kOurColumn && find_column(after.columns, column.name) == nullptr) {
      planner.drop(column.name);
    }
  }
  return planner.changes();
}

}  // namespace walferry::clickhouse
