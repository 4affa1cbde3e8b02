#include "clickhouse/pipe/successor.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/storage.h"

namespace walferry::clickhouse::pipe {

Successor::Successor(const TableSpec& spec, const PipeTable& table, const Features& features)
    : spec_(spec), table_(table) {
  design_ = design_table(spec, features, with_choices_noted(features));
  // If the pipe runs on, its inserts fail. They would otherwise outrank ours in tables that are
  // fed.
  design_.indexes.push_back(fmt::format(
      "CONSTRAINT walferry_has_taken_over CHECK {} != 0 OR {} = 0", kVersion, kPipeVersion));
  check_engine();
  check_layout();
  find_pipe_columns();
  for (const Column& column : spec.columns) {
    if (find_column(table.object.columns, column.name) != nullptr) continue;
    refuse(fmt::format(
        "it lacks the column \"{0}\". If the pipe left that out, list it in exclude_columns; if it "
        "has another name there, give that in column_names; and to copy it, run ALTER TABLE {1} "
        "ADD "
        "COLUMN {2} {3}",
        column.name, identifier(spec.name), identifier(column.name),
        find_column(design_.columns, column.name)->type));
  }
  const StoredColumns wanted = std::exchange(design_.columns, {});
  for (const StoredColumn& theirs : table.object.columns) add_column(theirs, wanted);
  for (const std::string_view name : {kVersion, kIsDeleted, kSyncedAt, kExactColumn}) {
    if (const StoredColumn* own = find_column(wanted, name)) design_.columns.push_back(*own);
  }
}

StoredColumns Successor::with_choices_noted(const Features& features) {
  StoredColumns columns = table_.object.columns;
  for (StoredColumn& theirs : columns) {
    const auto column = std::ranges::find(spec_.columns, theirs.name, &Column::name);
    const auto stored = parse_type(theirs.type);
    if (column == spec_.columns.end() || !stored || !column->type_override.empty() ||
        !is_users_choice(column->type, *stored,
                         choose_type(spec_, column - spec_.columns.begin(), features))) {
      continue;
    }
    theirs.comment = chosen_note(*column);
    notices_.push_back(
        fmt::format("its column \"{}\" stays {}, which rounds or clamps some values of {}; "
                    "column_types gives it another type",
                    theirs.name, theirs.type, column->type.name));
  }
  return columns;
}

void Successor::refuse(const std::string& reason) const {
  fail(Fault::kConfig, "{} cannot be adopted: {}", spec_.name.text(), reason);
}

void Successor::check_engine() {
  const std::string& engine = table_.engine;
  const std::string advice = "; give the source's table another `name`, and walferry loads it anew";
  const std::size_t version = engine.find(kPipeVersion);
  if (!(engine.starts_with("ReplacingMergeTree(") ||
        engine.starts_with("SharedReplacingMergeTree(")) ||
      version == std::string::npos) {
    refuse(
        fmt::format("its engine is {}, and only ReplacingMergeTree({}) on one server or in "
                    "ClickHouse Cloud can be{}",
                    engine.substr(0, engine.find('(')), kPipeVersion, advice));
  }
  hides_deleted_ = engine.find(',', version) != std::string::npos;
  if (find_column(table_.object.columns, "_peerdb_source_schema") != nullptr) {
    refuse("it holds the rows of several schemas; make a [unified] table of another name");
  }
}

void Successor::check_layout() const {
  if (squeezed(table_.order) != squeezed(join(design_.order))) {
    refuse(
        fmt::format("it is ordered by ({}), and walferry would order it by ({}); list those "
                    "columns in the table's order_by",
                    table_.order, join(design_.order)));
  }
  if (squeezed(table_.partitioning) != squeezed(design_.partition_by)) {
    refuse(table_.partitioning.empty()
               ? "it has no partitions; remove the table's partition_by"
               : fmt::format("give the table partition_by = \"{}\"", table_.partitioning));
  }
}

// The user may have named the first two, but they come just before the version.
void Successor::find_pipe_columns() {
  const StoredColumns& columns = table_.object.columns;
  const auto version = std::ranges::find(columns, kPipeVersion, &StoredColumn::name);
  for (auto column = std::make_reverse_iterator(version); column != columns.rend(); ++column) {
    if (std::ranges::count(spec_.columns, column->name, &Column::name) != 0) break;
    if (deleted_.empty() && (column->type == "UInt8" || column->type == "Int8"))
      deleted_ = column->name;
    if (time_.empty() && column->fill.starts_with("DEFAULT now64(")) time_ = column->name;
  }
  if (find_column(columns, "_peerdb_is_deleted") != nullptr) deleted_ = "_peerdb_is_deleted";
  if (find_column(columns, "_peerdb_synced_at") != nullptr) time_ = "_peerdb_synced_at";
  if (deleted_.empty() || time_.empty()) {
    refuse(
        fmt::format("it has no column like {}; give the source's table another `name`, and "
                    "walferry loads it anew",
                    deleted_.empty() ? "_peerdb_is_deleted" : "_peerdb_synced_at"));
  }
}

void Successor::add_column(const StoredColumn& theirs, const StoredColumns& wanted) {
  const auto source = std::ranges::find(spec_.columns, theirs.name, &Column::name);
  if (source == spec_.columns.end()) {
    StoredColumn column = theirs;
    const StoredColumns of_pipe = pipe_columns(0);
    const std::array<std::string_view, 3> names = {time_, deleted_, kPipeVersion};
    if (const auto* name = std::ranges::find(names, theirs.name); name != names.end()) {
      column.fill = of_pipe[name - names.begin()].fill;
      column.comment = kOurColumn;
    } else {
      further_.push_back(theirs.name);
      if (theirs.fill.empty()) {
        notices_.push_back(
            fmt::format("its column \"{}\" is none of the source's, and will be empty in rows that "
                        "are written from now on",
                        theirs.name));
      }
    }
    // One that the server computes is carried over as the user's other additions are.
    if (!column.fill.empty() && !column.fill.starts_with("DEFAULT ")) return;
    design_.columns.push_back(std::move(column));
    copied_.push_back(theirs.name);
    return;
  }

  const StoredColumn& ours = design_.columns.emplace_back(*find_column(wanted, theirs.name));
  const auto type = parse_type(ours.type);
  const bool as_text = type && type->family == Family::kString && !type->array;
  if (ours.type == theirs.type || as_text || holds_all_of(ours.type, theirs.type)) {
    copied_.push_back(theirs.name);
    if (ours.type == theirs.type) return;
    notices_.push_back(fmt::format("its column \"{}\" changes from {} to {}, for the source's {}",
                                   theirs.name, theirs.type, ours.type, source->type.name));
    return;
  }
  refuse(
      fmt::format("walferry does not write the source's {} to its column \"{}\", which is {}; "
                  "make that {} first",
                  source->type.name, theirs.name, theirs.type, ours.type));
}

std::string Successor::copy_statement(const TableName& into, std::string_view condition) const {
  return fmt::format(
      "INSERT INTO {0} ({1}, {2}, {3}) SELECT {1}, toUInt128({4}), {5} != 0 FROM {6} WHERE {7}",
      identifier(into), identifiers(copied_), kVersion, kIsDeleted, kPipeVersion,
      identifier(deleted_), identifier(spec_.name), condition);
}

}  // namespace walferry::clickhouse::pipe
