#include "plan/table_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "model/expression.h"
#include "plan/allow_lists.h"
#include "plan/kept_rows.h"
#include "plan/type_rules.h"
#include "postgres/client/sql.h"
#include "postgres/table/table_access.h"

namespace walferry {
namespace {

using postgres::Leaf;
using postgres::SourceColumn;
using postgres::SourceTable;
using NameList = std::vector<std::string>;

class TablePlanner {
 public:
  TablePlanner(const postgres::Catalog& catalog, const SourceTable& table,
               const SourceConfig& source, const TableConfig& settings, const MethodChoice& choice)
      : catalog_(catalog), table_(table), source_(source), settings_(settings), choice_(choice) {}

  DesiredTable plan(const ExcludedColumns& excluded, const ExcludedColumns& hashed,
                    const TableSpec* copied, bool free_layout, NameList& notices) {
    desired_.free_layout = free_layout;
    desired_.shape.excluded = excluded;
    desired_.shape.hashed = hashed;
    desired_.secret = desired_.hashable.secret = source_.hash_secret;
    if (table_.hides_rows) throw Error(Fault::kConfig, postgres::kHiddenRowsProblem);
    choose_columns(copied, notices);
    const NameList& key = choice_.key.columns;
    for (const std::string& name : key.empty() ? key : settings_.key.value_or(key)) {
      desired_.spec.key.push_back(locate(name, "the key"));
    }
    if (free_layout) {
      choose_free_layout();
    } else {
      unless_for_history([&] { choose_order(key); });
      unless_for_history([&] { choose_partitioning(); });
    }
    describe();
    hide_bounds();
    if (choice_.method != Method::kKey) plan_without_key();
    if (choice_.by_leaf) plan_children(catalog_, table_, source_, desired_, notices);
    return std::move(desired_);
  }

 private:
  // Otherwise a leaf that falls short is polled, or no delete has to find a row by its key.
  [[nodiscard]] bool streams_every_leaf() const {
    return streams_ && !choice_.by_leaf && choice_.method == Method::kKey;
  }

  // The first leaf whose deletes would not carry all of these columns.
  [[nodiscard]] const Leaf* lacking(const NameList& columns) const {
    if (!streams_every_leaf()) return nullptr;
    const auto found = std::ranges::find_if(table_.leaves, [&](const Leaf& leaf) {
      return !leaf.full_identity && !has_all(leaf.identity, columns);
    });
    return found == table_.leaves.end() ? nullptr : &*found;
  }

  [[nodiscard]] bool is_sent(const SourceColumn& column) const {
    if (!column.in_column_list || !column.in_every_list) return false;
    if (!column.generated || !streams_) return true;
    if (column.virtual_generated || catalog_.server_version < 180000) return false;
    const bool will_create = catalog_.publication.oid == 0;
    return table_.has_column_list || catalog_.publication.generated_columns || will_create;
  }

  // The stream needs no such right. So where the role may select no column at all, or nothing is
  // loaded, the copy keeps the columns that it has, and the next read says what is missing.
  [[nodiscard]] bool is_granted(const SourceColumn& column, const TableSpec* copied) const {
    if (column.readable) return true;
    const bool has_it =
        copied != nullptr && std::ranges::count(copied->columns, column.id, &Column::id) != 0;
    if (std::ranges::any_of(table_.columns, &SourceColumn::readable))
      return has_it && source_.mode == Mode::kStreamOnly;
    return has_it || copied == nullptr || source_.mode == Mode::kStreamOnly;
  }

  void choose_columns(const TableSpec* copied, NameList& notices) {
    for (const SourceColumn& column : table_.columns) {
      const bool exclusion = desired_.shape.excluded.contains(column.id);
      if (is_sent(column)) {
        desired_.shape.layout.attributes.push_back(
            {column.id, column.name, column.type_oid, column.type_modifier});
        if (exclusion) continue;
        if (is_granted(column, copied)) {
          add_column(column);
          if (desired_.shape.hashed.contains(column.id)) hash_column(column, notices);
        } else {
          notices.push_back(fmt::format(
              "{}: the column {} is left out, because the role may not select it; grant that, or "
              "put it in exclude_columns",
              table_.entry.name.text(), column.name));
        }
      } else if (column.in_column_list && column.in_every_list && !exclusion) {
        notices.push_back(fmt::format(
            "{}: the generated column {} is left out, because the stream does not carry it; that "
            "takes a stored column and PostgreSQL 18 with publish_generated_columns",
            table_.entry.name.text(), column.name));
      }
    }
  }

  void add_column(const SourceColumn& column) {
    const auto setting = [&](const std::map<std::string, std::string>& map,
                             const std::string& other) {
      const auto found = map.find(column.name);
      return found == map.end() ? other : found->second;
    };
    const std::string name = setting(settings_.column_names, column.name);
    if (is_hidden(name)) {
      fail(Fault::kConfig, "walferry needs the column name {}; change it with column_names", name);
    }
    if (std::ranges::count(desired_.spec.columns, name, &Column::name) != 0) {
      fail(Fault::kConfig, "two columns would be named {}; change column_names", name);
    }
    desired_.spec.columns.push_back(
        {column.id, name, column.type, !column.not_null,
         setting(settings_.column_types, type_by_rule(source_.types, column)), column.backfill,
         false});
    desired_.source_columns.push_back(column.name);
    if (!column.backfill_certain) desired_.uncertain_backfills.insert(column.id);
    if (column.type.kind == Kind::kEnum) desired_.shape.labels[column.id] = column.labels;
    if (!column.inner_types.empty()) desired_.shape.inner_types[column.id] = column.inner_types;
  }

  // For the column that has just been added.
  void hash_column(const SourceColumn& source, NameList& notices) {
    const HashSecret& secret = source_.hash_secret;
    Column& column = desired_.spec.columns.back();
    if (settings_.column_types.contains(source.name)) {
      notices.push_back(
          fmt::format("{}: the column {} is hashed, so its entry in column_types does not apply",
                      table_.entry.name.text(), source.name));
    }
    if (reads_back(column)) desired_.hashable.ids.insert(column.id);
    column = as_hashed(std::move(column), secret);
    Shape& shape = desired_.shape;
    if (const auto labels = shape.labels.find(column.id); labels != shape.labels.end()) {
      for (auto& [oid, label] : labels->second) label = secret.hash(label);
    }
    if (!source.inner_types.empty()) shape.inner_types[column.id] = secret.hash(source.inner_types);
    if (!table_.partition_columns.contains(source.name) || choice_.by_leaf ||
        choice_.method != Method::kKey) {
      return;
    }
    desired_.partitioned_by_hashed = true;
    if (!keeps_by(settings_).any()) return;
    fail(Fault::kConfig,
         "it is partitioned by {}, which is hashed, so the rows that it is to keep could not be "
         "told from the others; set `delete`, `truncate` and `drop_partition` to \"apply\" for it",
         source.name);
  }

  // A partition's bounds are values of its column, and are stored with the shape.
  void hide_bounds() {
    Shape& shape = desired_.shape;
    const auto is_private = [&](const KeyBound& bound) {
      return shape.excluded.contains(bound.column) || shape.hashed.contains(bound.column);
    };
    for (auto& [oid, leaf] : shape.leaves) {
      if (std::erase_if(leaf.keys.bounds, is_private) != 0) leaf.keys.exact = false;
    }
  }

  void require_not_excluded(const std::string& name, const char* setting) const {
    const auto column = std::ranges::find(table_.columns, name, &SourceColumn::name);
    if (column == table_.columns.end() || !desired_.shape.excluded.contains(column->id)) return;
    if (const TableRule* list = allow_list_of(source_, table_.entry.name);
        list != nullptr && !has(*list->settings.columns, name)) {
      fail(Fault::kConfig,
           "{} needs the column {}; add it to `columns`, and to hash_columns if its values are to "
           "stay out",
           setting, name);
    }
    fail(
        Fault::kConfig,
        "{} needs the column {}, which is excluded; leave the table out with exclude_tables or, to "
        "copy the column, {}",
        setting, name,
        advice_to_include(table_.entry.name, desired_.shape.excluded.at(column->id)));
  }

  // In the spec.
  [[nodiscard]] std::size_t place_of(const std::string& name, const char* setting) const {
    require_not_excluded(name, setting);
    const auto found = std::ranges::find(desired_.source_columns, name);
    if (found == desired_.source_columns.end()) {
      fail(Fault::kConfig,
           "{} needs the column {}, which is missing, generated, not published or not granted; "
           "replicate that column, or choose others",
           setting, name);
    }
    return static_cast<std::size_t>(found - desired_.source_columns.begin());
  }

  // Marks a column as one that delete markers must carry, and returns its place in the spec.
  std::size_t locate(const std::string& name, const char* setting) {
    const std::size_t place = place_of(name, setting);
    if (const Leaf* leaf = lacking({name})) {
      fail(Fault::kConfig,
           "{0} uses {1}, which is outside the replica identity: a delete would not carry it, and "
           "the row would stay. Create a unique index on the key and {1}, and run ALTER TABLE {2} "
           "REPLICA IDENTITY USING INDEX with it (or FULL); or use key columns only",
           setting, name, postgres::quote_name(leaf->name));
    }
    if (desired_.spec.columns[place].nullable) {
      fail(Fault::kConfig,
           "{} uses {}, which can be NULL; run ALTER TABLE {} ALTER COLUMN {} SET NOT NULL, or "
           "use another column. With `history`, its `_snapshot` can use any",
           setting, name, sql_name_, postgres::quote_name(name));
    }
    desired_.spec.columns[place].locates = true;
    return place;
  }

  // A history can have any order and partitioning. The table itself follows where it can.
  void unless_for_history(const auto& choose) {
    if (settings_.history.value_or(kNoHistory) == kNoHistory) return choose();
    const TableSpec before = desired_.spec;
    try {
      choose();
    } catch (const Error&) {
      desired_.spec = before;
    }
  }

  void choose_free_layout() {
    for (const std::string& name : settings_.order_by.value_or(NameList())) {
      desired_.spec.order_by.push_back(place_of(name, "order_by"));
    }
    desired_.spec.partition_by = settings_.partition_by.value_or("");
  }

  void choose_order(const NameList& key) {
    if (!settings_.order_by) return;
    for (const std::string& name : *settings_.order_by) {
      desired_.spec.order_by.push_back(locate(name, "order_by"));
    }
    if (!has_all(*settings_.order_by, key)) {
      fail(Fault::kConfig,
           "order_by must include the whole key, or different rows would replace each other; add "
           "({}) to it",
           fmt::join(key, ", "));
    }
  }

  void choose_partitioning() {
    desired_.spec.partition_by = settings_.partition_by.value_or("");
    for (const std::string& name : names_in(desired_.spec.partition_by)) {
      const std::vector<Column>& columns = desired_.spec.columns;
      const auto column = std::ranges::find(columns, name, &Column::name);
      if (column != columns.end()) {
        locate(desired_.source_columns[column - columns.begin()], "partition_by");
      } else if (name.starts_with('_')) {
        fail(Fault::kConfig,
             "partition_by uses {}, which would put a row's versions in different partitions, "
             "where they are never merged; use key columns only",
             name);
      }
    }
  }

  void describe() {
    Shape& shape = desired_.shape;
    shape.oid = table_.entry.oid;
    shape.partitioned = table_.entry.partitioned && !choice_.by_leaf;
    shape.method = choice_.method;
    shape.narrowed = table_.has_row_filter || table_.has_column_list;
    shape.last_column = table_.last_column;
    shape.column_stamp = table_.column_stamp;
    shape.key_stamp = choice_.key.stamp;
    shape.membership = streams_ ? table_.membership : "";
    for (const Leaf& leaf : table_.leaves)
      shape.leaves[leaf.oid] = {leaf.file, leaf.link, leaf.attached_by, false,
                                {},        leaf.keys, leaf.is_default};

    // A column's spelling is part of its type, so a copy that has the other one is loaded again.
    for (const std::size_t place : desired_.spec.key) {
      const Column& column = desired_.spec.columns[place];
      if (catalog_.has_twins &&
          (column.type.kind == Kind::kText || column.type.kind == Kind::kOther))
        shape.inner_types[column.id] += "twins escaped";
    }

    desired_.source_table = table_.entry.name;
    desired_.to_publish = {table_.entry.oid};
    desired_.published = table_.published;
    for (const postgres::Leaf& leaf : table_.leaves) {
      if (leaf.opaque) desired_.opaque.insert(leaf.oid);
    }
    desired_.to_stream = choice_.to_stream;
    desired_.filtered_by = table_.has_row_filter ? catalog_.publication.oid : 0;
    desired_.keeps = keeps_by(settings_);
    // A table that is not listed by name may be made unlogged for a while. A partition's own
    // TRUNCATE is not sent.
    desired_.truncates_arrive =
        catalog_.publication.truncates && table_.entry.listed && !table_.entry.partitioned;
  }

  void plan_without_key() {
    if (desired_.spec.columns.empty()) fail(Fault::kConfig, "it has no column to copy");
    if (table_.entry.unpopulated) {
      fail(Fault::kConfig, "it has no rows yet; run REFRESH MATERIALIZED VIEW {}", sql_name_);
    }
    const Keeps& keeps = desired_.keeps;
    if (keeps.deleted || keeps.truncated ||
        (keeps.dropped && (table_.entry.partitioned || choice_.by_leaf))) {
      fail(Fault::kConfig,
           "with no key, a reload could not tell the rows that it is to keep from the others; give "
           "it a key, or set `delete`, `truncate` and `drop_partition` to \"apply\" for it. With "
           "REPLICA IDENTITY FULL, `history` keeps its deleted rows");
    }
    add_row_identity(desired_.spec, choice_.with_removals);
    const std::size_t hidden = desired_.spec.columns.size() - desired_.source_columns.size();
    desired_.source_columns.insert(desired_.source_columns.begin(), hidden, "");

    Shape& shape = desired_.shape;
    if (choice_.method == Method::kRecopy) {
      for (auto& [oid, leaf] : shape.leaves) leaf.polled = true;
      desired_.to_publish.clear();
      desired_.published = true;
      desired_.truncates_arrive = false;
    } else if (choice_.method == Method::kInserts && source_.publication.empty()) {
      shape.membership = table_.entry.insert_membership;
      desired_.published = table_.entry.lists_inserts();
      desired_.truncates_arrive = catalog_.inserts.truncates && !table_.entry.partitioned;
    }
  }

  const postgres::Catalog& catalog_;
  const SourceTable& table_;
  const SourceConfig& source_;
  const TableConfig& settings_;
  const MethodChoice& choice_;
  const bool streams_ = source_.mode != Mode::kLoadOnly && choice_.method != Method::kRecopy;
  const std::string sql_name_ = postgres::quote_name(table_.entry.name);
  DesiredTable desired_;
};

}  // namespace

DesiredTable plan_table(const postgres::Catalog& catalog, const SourceTable& table,
                        const SourceConfig& source, const TableConfig& settings,
                        const MethodChoice& choice, const ExcludedColumns& excluded,
                        const ExcludedColumns& hashed, const TableSpec* copied, bool free_layout,
                        std::vector<std::string>& notices) {
  return TablePlanner(catalog, table, source, settings, choice)
      .plan(excluded, hashed, copied, free_layout, notices);
}

}  // namespace walferry
