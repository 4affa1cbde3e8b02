#include "bigquery/member_rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "bigquery/names.h"
#include "bigquery/view_sql.h"

namespace walferry::bigquery {
namespace {

constexpr std::size_t kBatchBytes = std::size_t{4} << 20;

std::string version_is(std::string_view comparison, Version version) {
  return fmt::format("r.{} {} {}", kVersionField, comparison, quote_text(format_version(version)));
}

}  // namespace

MemberRows::MemberRows(Rest& rest, Shape shape, const Generation& generation, Member member)
    : rest_(rest),
      table_(generation.table),
      fields_(generation.fields),
      member_(std::move(member)) {
  if (shape == Shape::kUnified) record_source_ = member_.record_source;
}

void MemberRows::select(const std::vector<std::string>& columns, const std::string& condition,
                        const std::function<void(ResultRow&)>& visit) {
  const std::string own =
      record_source_ ? fmt::format(" AND r.{} = {}", kRecordSource, quote_text(*record_source_))
                     : "";
  rest_.query(fmt::format("SELECT {} FROM {} AS r WHERE {}{}", fmt::join(columns, ", "),
                          quote_table(rest_.project(), table_), condition, own),
              visit);
}

void MemberRows::write_back(Appender& appender, const std::string& condition, bool deletes) {
  const Layout& layout = member_.layout;
  TableSpec spec{table_};
  RowFormat format{{}, record_source_};
  // The values that are read have the defaults of added columns in them.
  if (!deletes) format.last_column = std::ranges::max(layout.columns, {}, &MemberColumn::id).id;
  std::vector<std::string> columns;
  for (std::size_t position = 0; position < layout.columns.size(); ++position) {
    const MemberColumn& column = layout.columns[position];
    const bool key = std::ranges::count(layout.key, position) != 0;
    if (deletes && !key) continue;
    const bool bytes = column.field.type.scalar == Scalar::kBytes;
    format.slots.push_back({column.field, bytes ? Kind::kBytes : Kind::kOther, key});
    if (key) spec.key.push_back(columns.size());
    spec.columns.push_back({column.id, column.name});
    columns.push_back(
        fmt::format("{} AS c{}", column_sql(column, column.field.type), columns.size()));
  }
  RowBatch rows(columns.size());
  columns.push_back(fmt::format("r.{}", kVersionField));

  const auto flush = [&] {
    Parcel parcel{&spec, &format, &rows};
    appender.append(table_, {&parcel, 1});
    rows.clear();
  };
  select(columns, condition, [&](ResultRow& row) {
    rows.add_row(parse_version(row.back().value_or("")), deletes);
    for (std::size_t column = 0; column < rows.width(); ++column) rows.add(row.at(column));
    if (rows.bytes() >= kBatchBytes) flush();
  });
  flush();
}

void MemberRows::erase(Appender& appender, Version floor) {
  write_back(appender, version_is("<", floor), true);
}

void MemberRows::clear_retired_fields(Appender& appender) {
  std::vector<std::string> tests;
  for (const Field& field : fields_) {
    if (std::ranges::count(member_.layout.retired, field.name) == 0) continue;
    const std::string value = "r." + quote_name(field.name);
    tests.push_back(field.type.repeated ? "ARRAY_LENGTH(" + value + ") > 0"
                                        : value + " IS NOT NULL");
  }
  if (tests.empty()) return;
  const std::string condition =
      fmt::format("{} AND ({})", version_is(">=", member_.floor.version), fmt::join(tests, " OR "));
  // BigQuery bills the columns that a query names, and mostly there is nothing to do.
  bool any = false;
  select({"COUNT(*)"}, condition, [&](ResultRow& row) { any = row.at(0) != "0"; });
  if (any) write_back(appender, condition, false);
}

Version MemberRows::newest_version() {
  Version newest = member_.floor.version;
  select({fmt::format("MAX(r.{})", kVersionField)}, "TRUE", [&](ResultRow& row) {
    if (row.at(0)) newest = std::max(newest, parse_version(*row[0]));
  });
  return newest;
}

// What is read is encoded again as if it came from the source, so equal rows have equal bytes.
void MemberRows::scan(const TableSpec& spec, const RowFormat& format, const RowVisitor& visit) {
  RowFormat as_read = format;
  std::vector<std::string> columns;
  for (RowFormat::Slot& slot : as_read.slots) {
    const auto column = std::ranges::find(member_.layout.columns, slot.field, &MemberColumn::field);
    if (column == member_.layout.columns.end()) {
      fail(Fault::kTransient, "{} has changed since it was opened; try again", spec.name.text());
    }
    if (slot.field.type.scalar == Scalar::kBytes) slot.source = Kind::kBytes;
    columns.push_back(
        fmt::format("{} AS c{}", column_sql(*column, slot.field.type), columns.size()));
  }

  RowEncoder encoder(spec, as_read);
  RowBatch batch(columns.size());
  std::string key;
  KeyList keys;
  select(columns, version_is(">=", member_.floor.version), [&](ResultRow& row) {
    batch.clear();
    batch.add_row({}, false);
    for (std::size_t column = 0; column < batch.width(); ++column) batch.add(row.at(column));
    const RowDigest digest = encoder.digest(batch, 0);
    keys.clear();
    keys.add(join_key(spec, batch, 0, key));
    visit({&digest, 1}, keys);
  });
}

}  // namespace walferry::bigquery
