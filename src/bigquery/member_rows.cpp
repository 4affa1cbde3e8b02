#include "bigquery/member_rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "bigquery/ddl/column_sql.h"
#include "bigquery/ddl/keyless_rows.h"
#include "bigquery/ddl/names.h"
#include "model/values.h"

namespace walferry::bigquery {

void MemberRows::erase(Appender& appender, Version floor) {
  write_back(appender, version_is("<", floor), true);
}

void MemberRows::sweep(Appender& appender, Version floor) {
  if (floor == Version{}) return;
  // The deletes outrank every late copy of a hidden row, and nothing that readers are to see.
  const auto [commit, change] = floor;
  write_back(appender, version_is("<", floor), true,
             change == 0 ? Version{commit - 1, UINT64_MAX} : Version{commit, change - 1});
}

std::uint64_t MemberRows::erase_key(Appender& appender, const TableSpec& spec,
                                    const RowFormat& format, const Erasure& erasure) {
  return write_back(appender,
                    version_is("<", erasure.below) + key_sql(spec, format, member_, *erasure.key),
                    true);
}

void MemberRows::clear_retired_fields(Appender& appender) {
  const std::string has_values = has_values_sql(fields_, member_.retired);
  if (has_values.empty()) return;
  const std::string condition = version_is(">=", member_.floor.version) + " AND " + has_values;
  // BigQuery bills the columns that a query names, and mostly there is nothing to do.
  if (count("sweep", condition) != 0) write_back(appender, condition, false);
}

std::uint64_t MemberRows::count(std::string_view purpose, const std::string& condition,
                                std::string_view counted) {
  std::uint64_t found = 0;
  select(purpose, {fmt::format("COUNT({})", counted)}, condition, [&](ResultRow& row) {
    found = values::parse_number<std::uint64_t>(row.at(0).value_or("")).value_or(0);
  });
  return found;
}

Version MemberRows::newest_version() {
  Version newest = member_.floor.version;
  select("read", {fmt::format("MAX(r.{})", kVersionField)}, "TRUE", [&](ResultRow& row) {
    if (row.at(0)) newest = std::max(newest, parse_version(*row[0]));
  });
  return newest;
}

void MemberRows::scan(const TableSpec& spec, const RowFormat& format, const RowBatch* only,
                      const RowVisitor& visit) {
  const StoredForm form(spec.name, format);
  RowEncoder encoder(form.spec(), form.format());
  RowBatch restored(format.slots.size());
  std::string key;
  KeyList keys;
  const std::string wanted = only == nullptr ? "" : keys_sql(spec, format, *only);
  read_stored("verify", form, live_rows() + wanted, {}, [&](const RowBatch& one) {
    const RowDigest digest = encoder.digest(one, 0);
    form.restore(one, restored, true);
    keys.clear();
    keys.add(join_key(spec, restored, 0, key));
    visit({&digest, 1}, keys);
  });
}

std::uint64_t MemberRows::count_exact() {
  std::vector<std::string> counts;
  for (const MemberColumn& column : member_.columns) {
    const std::string text = exact_sql(column, shown_type(column));
    if (!text.empty()) counts.push_back(fmt::format("COUNT({})", text));
  }
  std::uint64_t total = 0;
  if (counts.empty()) return total;
  select("verify", counts, live_rows(), [&](ResultRow& row) {
    for (const auto& count : row) {
      total += values::parse_number<std::uint64_t>(count.value_or("")).value_or(0);
    }
  });
  return total;
}

void MemberRows::read_latest(const TableSpec& spec, const RowFormat& format, const RowBatch& keys,
                             const BatchVisitor& visit) {
  read_rows(spec, format, "TRUE" + keys_sql(spec, format, keys), visit);
}

void MemberRows::read_all(const TableSpec& spec, const RowFormat& format, Version floor,
                          const BatchVisitor& visit) {
  read_rows(spec, format, version_is(">=", floor), visit);
}

void MemberRows::read_keys(const TableSpec& spec, const RowFormat& format,
                           std::span<const KeyBound> bounds, Version floor, Version below,
                           const BatchVisitor& visit) {
  std::string condition = version_is(">=", floor) + " AND " + version_is("<", below);
  for (const KeyBound& bound : bounds) condition += bound_sql(spec, format, bound).value();
  read_rows(spec, format, condition, visit, true);
}

std::string MemberRows::live_rows() const {
  if (!query_.empty()) return "TRUE";
  return live_rows_sql(rest_.project(), table_, record_source_.has_value(), member_,
                       quote_text(format_version(member_.floor.version)));
}

void MemberRows::read_rows(const TableSpec& spec, const RowFormat& format,
                           const std::string& condition, const BatchVisitor& visit,
                           bool only_locating) {
  std::vector<std::string> left_out;
  for (std::size_t at = 0; only_locating && at < format.slots.size(); ++at) {
    if (!spec.columns[at].locates) left_out.push_back(format.slots[at].field.name);
  }
  const StoredForm form(spec.name, format);
  RowBatch restored(format.slots.size());
  read_stored("read", form, condition, left_out, [&](const RowBatch& one) {
    form.restore(one, restored, false);
    visit(restored);
  });
}

void MemberRows::read_stored(std::string_view purpose, const StoredForm& form,
                             const std::string& condition, const std::vector<std::string>& left_out,
                             const BatchVisitor& visit) {
  std::vector<std::string> columns;
  ExactObject exact;
  for (const RowFormat::Slot& slot : form.format().slots) {
    const std::string& name = slot.field.name;
    const auto column = std::ranges::find(member_.columns, slot.field, &MemberColumn::field);
    std::string sql;
    if (name == kExactField || name == kExactKeyField) {
      sql = name == kExactField ? exact.sql(member_) : field_sql(name);
    } else if (column == member_.columns.end()) {
      fail(Fault::kTransient, "{} has changed since it was opened; try again",
           form.spec().name.text());
    } else if (std::ranges::count(left_out, name) == 0) {
      sql = stored_sql(*column);
      exact.add(name, stored_exact_sql(*column));
    }
    columns.push_back(
        fmt::format("{} AS c{}", sql.empty() ? "CAST(NULL AS STRING)" : sql, columns.size()));
  }
  RowBatch batch(columns.size());
  columns.push_back(fmt::format("r.{}", kVersionField));
  select(purpose, columns, condition, [&](ResultRow& row) {
    batch.clear();
    batch.add_row(parse_version(row.back().value_or("")), false);
    for (std::size_t at = 0; at < batch.width(); ++at) batch.add(row.at(at));
    visit(batch);
  });
}

void MemberRows::select(std::string_view purpose, const std::vector<std::string>& columns,
                        const std::string& condition, const ResultVisitor& visit) {
  const std::string own =
      record_source_ ? fmt::format(" AND r.{} = {}", kRecordSource, quote_text(*record_source_))
                     : "";
  const std::string from =
      query_.empty() ? quote_table(rest_.project(), table_) : "(" + query_ + ")";
  rest_.jobs().query(purpose,
                     fmt::format("SELECT {} FROM {} AS r WHERE {}{}", fmt::join(columns, ", "),
                                 from, condition, own),
                     visit);
}

std::uint64_t MemberRows::write_back(Appender& appender, const std::string& condition, bool deletes,
                                     std::optional<Version> version) {
  constexpr std::size_t kBatchBytes = std::size_t{4} << 20;
  RowFormat format{{}, record_source_};
  // The values that are read have the defaults of added columns in them.
  if (!deletes) format.last_column = std::ranges::max(member_.columns, {}, &MemberColumn::id).id;
  for (std::size_t position = 0; position < member_.columns.size(); ++position) {
    const MemberColumn& column = member_.columns[position];
    const bool key = std::ranges::count(member_.key, position) != 0;
    if (deletes && !key) continue;
    format.slots.push_back({column.field, Type{}, key, column.mapping.exact});
  }
  const StoredForm form(table_, std::move(format));
  RowBatch rows(form.format().slots.size());
  const auto flush = [&] {
    Parcel parcel{.spec = &form.spec(), .format = &form.format(), .rows = &rows, .bulk = true};
    appender.append(table_, {&parcel, 1});
    rows.clear();
  };
  std::uint64_t sent = 0;
  read_stored("sweep", form, condition, {}, [&](const RowBatch& one) {
    ++sent;
    rows.add_row(version.value_or(one.version(0)), deletes);
    for (std::size_t at = 0; at < rows.width(); ++at) rows.add(one.cell(0, at));
    if (rows.bytes() >= kBatchBytes) flush();
  });
  flush();
  return sent;
}

}  // namespace walferry::bigquery
