#include "bigquery/member_rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "bigquery/names.h"
#include "bigquery/view_sql.h"

namespace walferry::bigquery {
namespace {

constexpr std::size_t kEraseBatchBytes = std::size_t{4} << 20;

std::string version_is(std::string_view comparison, Version version) {
  return fmt::format("r.{} {} {}", kVersionField, comparison, quote_text(format_version(version)));
}

}  // namespace

MemberRows::MemberRows(Rest& rest, Shape shape, TableName table, Member member)
    : rest_(rest), table_(std::move(table)), member_(std::move(member)) {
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

void MemberRows::erase(Appender& appender, std::optional<Version> floor) {
  TableSpec spec{table_};
  RowFormat format{{}, record_source_};
  std::vector<std::string> columns;
  for (const std::size_t position : member_.layout.key) {
    const MemberColumn& column = member_.layout.columns[position];
    format.slots.push_back({column.field, Kind::kOther, true});
    spec.key.push_back(columns.size());
    spec.columns.push_back({column.id, column.name});
    columns.push_back("r." + quote_name(column.field.name));
  }
  columns.push_back(fmt::format("r.{}", kVersionField));

  RowBatch markers(spec.key.size());
  const auto flush = [&] {
    Parcel parcel{&spec, &format, &markers};
    appender.append(table_, {&parcel, 1});
    markers.clear();
  };
  select(columns, floor ? version_is("<", *floor) : "TRUE", [&](ResultRow& row) {
    markers.add_row(parse_version(row.back().value_or("")), true);
    for (const std::size_t position : spec.key) markers.add(row.at(position));
    if (markers.bytes() >= kEraseBatchBytes) flush();
  });
  flush();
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
