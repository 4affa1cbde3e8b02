#include "clickhouse/ddl/column_changes.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "clickhouse/client/sql.h"
#include "model/column_diff.h"

namespace walferry::clickhouse {
namespace {

// Whether the values that were stored for `before` are those that `after` would store, once their
// type is wide enough. Under an override they may have been rounded, and a float has other digits
// once it is wider.
bool keeps_values(const Column& before, const Column& after) {
  const auto is_exact_number = [](const Column& column) {
    const Kind kind = column.type.kind;
    return kind == Kind::kNumeric || (kind >= Kind::kInt16 && kind <= Kind::kInt64);
  };
  return before.type_override == after.type_override &&
         (before.type.kind == after.type.kind ||
          (is_exact_number(before) && is_exact_number(after)));
}

class Planner {
 public:
  Planner(StoredColumns actual, bool numbered) : actual_(std::move(actual)), numbered_(numbered) {
    for (const StoredColumn& column : actual_) {
      if (column.is_old_name()) changes_.drops.push_back(column.name);
    }
    std::erase_if(actual_, std::mem_fn(&StoredColumn::is_old_name));
  }

  [[nodiscard]] bool add(const Column& column, StoredColumn wanted, const Codec& codec) {
    const auto fill = backfill_of(column, codec);
    if (!fill || column.locates) return false;
    wanted.fill = fill->clause();
    changes_.backfills.push_back(*fill);
    if (const StoredColumn* present = find_column(actual_, column.name)) {
      // Only an earlier try at this very change may have put it there.
      if (present->comment != wanted.comment || present->type != wanted.type) return false;
    } else {
      changes_.additions.push_back("ADD COLUMN " + wanted.definition() + place_);
    }
    place_ = " AFTER " + identifier(column.name);
    return true;
  }

  // `was` is what the earlier spec calls for.
  [[nodiscard]] bool keep(const Column& before, const Column& column, const StoredColumn& was,
                          const StoredColumn& wanted) {
    const StoredColumn* present = find_column(actual_, before.name);
    const bool renames = present != nullptr && before.name != column.name;
    if (present == nullptr) present = find_column(actual_, column.name);
    if (present == nullptr || !keeps_values(before, column)) return false;
    if (numbered_ && misnumbered(*present, wanted, actual_)) return false;
    StoredColumn after = *present;
    if (!holds_all_of(present->type, wanted.type)) {
      // If it does not even hold what it was to hold before, someone has cut its values down.
      if (!holds_all_of(present->type, was.type)) return false;
      const auto command = widen_column(after, wanted, before);
      if (!command) return false;
      changes_.additions.push_back(*command);
    }
    // Where no number was free for a label in its place, it takes a new table to sort rightly.
    if (!column.type.labels.empty() && !serves(after.type, wanted.type)) return false;
    if (renames) {
      if (before.locates || find_column(actual_, column.name) != nullptr) return false;
      const StoredColumn alias{before.name, after.type, "ALIAS " + identifier(column.name),
                               std::string(kOldName)};
      changes_.renames.push_back(fmt::format("RENAME COLUMN {} TO {}, ADD COLUMN {}",
                                             identifier(before.name), identifier(column.name),
                                             alias.definition()));
    }
    place_ = " AFTER " + identifier(present->name);
    return true;
  }

  void add_own(const StoredColumn& wanted) {
    if (find_column(actual_, wanted.name) == nullptr) {
      changes_.additions.push_back("ADD COLUMN " + wanted.definition());
    }
  }

  void drop(const std::string& name) {
    if (find_column(actual_, name) != nullptr) changes_.drops.push_back(name);
  }

  [[nodiscard]] const ColumnChanges& changes() const { return changes_; }

 private:
  StoredColumns actual_;
  bool numbered_;
  ColumnChanges changes_;
  std::string place_ = " FIRST";
};

// The columns under the names that they are to have.
StoredColumns renamed(StoredColumns columns, const TableSpec& from, const TableSpec& to) {
  for (StoredColumn& column : columns) {
    const auto before = std::ranges::find(from.columns, column.name, &Column::name);
    const Column* after = before == from.columns.end() ? nullptr : with_id(to.columns, before->id);
    if (after != nullptr) column.name = after->name;
  }
  return columns;
}

}  // namespace

std::optional<std::string> widen_column(StoredColumn& present, const StoredColumn& wanted,
                                        const Column& column) {
  const auto have = parse_type(present.type);
  const auto want = parse_type(wanted.type);
  const auto wider = have && want ? widen(*have, *want) : std::nullopt;
  // All that ClickHouse does to a column of the sort key or the partitioning is to add labels.
  if (!wider || wider == have || (column.locates && wider->family != Family::kEnum)) {
    return std::nullopt;
  }
  present.type = wider->text();
  return fmt::format("MODIFY COLUMN {} {}", identifier(present.name), present.type);
}

std::optional<ColumnChanges> plan_column_changes(const TableSpec& from, const TableSpec& to,
                                                 const StoredColumns& actual,
                                                 const Features& features, bool numbered) {
  const Design before = design_table(from, features, actual);
  const Design after = design_table(to, features, renamed(actual, from, to));
  if (before.layout != after.layout) return std::nullopt;

  // With the column, the values that were in it are gone.
  if (before.has_exact() && find_column(actual, kExactColumn) == nullptr) return std::nullopt;

  Planner planner(actual, numbered);
  for (const auto& [old, column] : diff_columns(from, to)) {
    if (column == nullptr) {
      if (old->locates) return std::nullopt;
      planner.drop(old->name);
      continue;
    }
    const std::size_t at = column - to.columns.data();
    const bool possible =
        old != nullptr
            ? planner.keep(*old, *column, *find_column(before.columns, old->name),
                           after.columns[at])
            : planner.add(*column, after.columns[at], Codec(to, at, after.types[at], features));
    if (!possible) return std::nullopt;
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
    if (column.comment == kOurColumn && !column.is_exact() &&
        find_column(after.columns, column.name) == nullptr) {
      planner.drop(column.name);
    }
  }
  return planner.changes();
}

}  // namespace walferry::clickhouse
