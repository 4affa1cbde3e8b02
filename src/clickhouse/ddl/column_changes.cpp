#include "clickhouse/ddl/column_changes.h"

#include <fmt/core.h>

#include <algorithm>

#include "clickhouse/client/sql.h"

namespace walferry::clickhouse {
namespace {

const Column* column_with(const TableSpec& spec, ColumnId id) {
  const auto found = std::ranges::find(spec.columns, id, &Column::id);
  return found == spec.columns.end() ? nullptr : &*found;
}

class Planner {
 public:
  Planner(const StoredColumns& actual, const Features& features, bool numbered)
      : actual_(&actual), features_(&features), numbered_(numbered) {}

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

  [[nodiscard]] bool keep(const Column& before, const Column& column, const StoredColumn& wanted) {
    const StoredColumn* present = find_column(*actual_, before.name);
    const bool renames = present != nullptr && before.name != column.name;
    if (present == nullptr) present = find_column(*actual_, column.name);
    if (present == nullptr || before.type.kind != column.type.kind) return false;
    if (numbered_ && misnumbered(*present, wanted, *actual_)) return false;
    // ClickHouse neither renames nor retypes a column of the sort key or the partitioning.
    if (!holds_all_of(present->type, wanted.type)) {
      auto nullable = parse_type(present->type);
      // If it could hold NULLs before, someone has replaced those.
      if (!nullable || before.locates || before.nullable) return false;
      nullable->nullable = true;
      if (!holds_all_of(nullable->text(), wanted.type)) return false;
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
  bool numbered_;
  ColumnChanges changes_;
  std::string place_ = " FIRST";
};

// The columns under the names that they are to have.
StoredColumns renamed(StoredColumns columns, const TableSpec& from, const TableSpec& to) {
  for (StoredColumn& column : columns) {
    const auto before = std::ranges::find(from.columns, column.name, &Column::name);
    const Column* after = before == from.columns.end() ? nullptr : column_with(to, before->id);
    if (after != nullptr) column.name = after->name;
  }
  return columns;
}

}  // namespace

std::optional<ColumnChanges> plan_column_changes(const TableSpec& from, const TableSpec& to,
                                                 const StoredColumns& actual,
                                                 const Features& features, bool numbered) {
  const Design before = design_table(from, features);
  const Design after = design_table(to, features, renamed(actual, from, to));
  if (before.layout != after.layout) return std::nullopt;

  Planner planner(actual, features, numbered);
  for (std::size_t at = 0; at < to.columns.size(); ++at) {
    const Column& column = to.columns[at];
    const Column* old = column_with(from, column.id);
    const bool possible = old != nullptr ? planner.keep(*old, column, after.columns[at])
                                         : planner.add(column, after.columns[at], after.types[at]);
    if (!possible) return std::nullopt;
  }
  for (const Column& column : from.columns) {
    if (column_with(to, column.id) != nullptr) continue;
    if (column.locates) return std::nullopt;
    planner.drop(column.name);
  }
  // A late ADD or RENAME leaves a column that no spec has. Its values may be ones that are
  // excluded.
  for (const StoredColumn& column : actual) {
    if (column.comment.starts_with(fmt::format("{} column ", kOurColumn)) &&
        find_column(before.columns, column.name) == nullptr &&
        find_column(after.columns, column.name) == nullptr) {
      planner.drop(column.name);
    }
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
