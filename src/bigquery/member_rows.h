#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "bigquery/client/appender.h"
#include "bigquery/client/rest.h"
#include "bigquery/ddl/column_sql.h"
#include "bigquery/ddl/keyless_rows.h"
#include "bigquery/ddl/manifest.h"
#include "bigquery/ddl/names.h"
#include "bigquery/encoding/constant.h"
#include "bigquery/stored_form.h"
#include "model/column_diff.h"
#include "model/values.h"

namespace walferry::bigquery {

// As in " AND r.id IN (1, 2)". None if some value has no exact constant.
[[nodiscard]] inline std::optional<std::string> compare_sql(const RowFormat::Slot& slot,
                                                            std::string_view comparison,
                                                            const std::vector<std::string>& texts) {
  std::vector<std::string> constants;
  for (const std::string& text : texts) {
    const auto constant = sql_constant(slot.field.type, slot.source, text);
    if (!constant) return std::nullopt;
    constants.push_back(*constant);
  }
  return fmt::format(" AND r.{} {} ({})", quote_name(slot.field.name), comparison,
                     fmt::join(constants, ", "));
}

// Whether a key that does not fit could be stored on the other side of the bound, or on it: by
// being rounded, or as the extreme that stands for it.
[[nodiscard]] inline bool misfit_can_cross(const RowFormat::Slot& slot, const Column& column,
                                           const KeyBound& bound) {
  constexpr int kMostDecimals = 38;
  const Type& type = column.type;
  const bool unbounded =
      type.kind == Kind::kNumeric && (type.precision == 0 || type.scale > kMostDecimals);
  if (unbounded || (is_exact_number(type.kind) && !column.type_override.empty())) return true;
  const Scalar scalar = slot.field.type.scalar;
  const auto is_extreme = [&](const std::optional<std::string>& text) {
    if (!text) return false;
    std::string scratch;
    std::string other;
    const Value value = convert(scalar, slot.source, *text, scratch);
    return value.stored == extreme(scalar, true, other).stored ||
           value.stored == extreme(scalar, false, other).stored;
  };
  return is_extreme(bound.from) || is_extreme(bound.below) ||
         std::ranges::any_of(bound.one_of, is_extreme);
}

// A condition on the rows of the table `r`, which starts with " AND". None unless it picks just the
// rows that the source would pick by the bound.
[[nodiscard]] inline std::optional<std::string> bound_sql(const TableSpec& spec,
                                                          const RowFormat& format,
                                                          const KeyBound& bound) {
  const Column* column = with_id(spec.columns, bound.column);
  if (column == nullptr || column->type.array) return std::nullopt;
  const RowFormat::Slot& slot = format.slots[column - spec.columns.data()];
  // Outside the key, a value that does not fit may be NULL.
  if (!slot.key || (slot.exact && misfit_can_cross(slot, *column, bound))) return std::nullopt;
  const Scalar stored = slot.field.type.scalar;
  const Kind kind = column->type.kind;
  // Of a key's types, only STRING can order or equate otherwise than the source does: by collation,
  // and by a number's digits.
  const bool ordered = stored != Scalar::kString;
  if (!bound.one_of.empty()) {
    const bool text = kind == Kind::kText || kind == Kind::kEnum || kind == Kind::kUuid;
    return ordered || text ? compare_sql(slot, "IN", bound.one_of) : std::nullopt;
  }
  const auto from = bound.from ? compare_sql(slot, ">=", {*bound.from}) : "";
  const auto below =
      bound.below ? compare_sql(slot, bound.closed ? "<=" : "<", {*bound.below}) : "";
  return ordered && from && below ? std::optional(*from + *below) : std::nullopt;
}

// Likewise. It picks the rows with the keys of `keys`, and maybe others.
[[nodiscard]] inline std::string keys_sql(const TableSpec& spec, const RowFormat& format,
                                          const RowBatch& keys) {
  std::string condition;
  for (const std::size_t at : spec.key) {
    std::vector<std::string> texts(keys.rows());
    for (std::size_t row = 0; row < texts.size(); ++row) {
      texts[row] = keys.cell(row, at).value_or("");
    }
    condition += compare_sql(format.slots[at], "IN", texts).value_or("");
  }
  return condition;
}

// Likewise for just the first row's key. A part that is NULL there may have any value.
[[nodiscard]] inline std::string key_sql(const TableSpec& spec, const RowFormat& format,
                                         const Member& member, const RowBatch& key) {
  std::string condition;
  ExactTexts misfits;
  bool exact = false;
  for (const std::size_t at : spec.key) {
    const RowFormat::Slot& slot = format.slots[at];
    const Cell text = key.cell(0, at);
    if (!text) continue;
    exact = exact || slot.exact;
    const Constant value = nearest_constant(slot.field.type, slot.source, text, SIZE_MAX).value();
    if (value.fits) {
      const MemberColumn& column = *with_id(member.columns, spec.columns[at].id);
      condition += fmt::format(" AND {} = {}", stored_sql(column), value.sql);
    } else if (slot.exact) {
      misfits[slot.field.name] = *text;
    } else {
      return " AND FALSE";
    }
  }
  if (!exact) return condition;
  return fmt::format("{} AND COALESCE({}, '') = {}", condition, field_sql(kExactKeyField),
                     quote_text(format_exact_key(misfits)));
}

// A condition for the rows with a value in one of these fields; empty if there are none.
[[nodiscard]] inline std::string has_values_sql(const std::vector<Field>& fields,
                                                const std::vector<std::string>& names) {
  const bool has_exact = std::ranges::count(fields, kExactField, &Field::name) != 0;
  std::vector<std::string> tests;
  for (const Field& field : fields) {
    if (std::ranges::count(names, field.name) == 0) continue;
    const std::string value = field_sql(field.name);
    tests.push_back(field.type.repeated ? "ARRAY_LENGTH(" + value + ") > 0"
                                        : value + " IS NOT NULL");
    if (has_exact) tests.push_back(exact_entry_sql(field.name) + " IS NOT NULL");
  }
  return tests.empty() ? "" : fmt::format("({})", fmt::join(tests, " OR "));
}

[[nodiscard]] inline std::string version_is(std::string_view comparison, Version version) {
  return fmt::format("r.{} {} {}", kVersionField, comparison, quote_text(format_version(version)));
}

// Reads, deletes and rewrites the rows that one member has in a table.
class MemberRows {
 public:
  MemberRows(Rest& rest, ViewKind kind, const Generation& generation, Member member)
      : rest_(rest),
        table_(generation.table),
        fields_(generation.fields),
        member_(std::move(member)) {
    if (kind == ViewKind::kUnified) record_source_ = member_.record_source;
  }

  // From now on reads the rows of this query, which has the table's fields, as the live ones.
  MemberRows& over(const std::string& query) {
    query_ = query;
    return *this;
  }

  // Deletes those below `floor`. A table under CDC refuses DML, so this reads their keys
  // and sends each a DELETE with the row's own version, which any later change outranks.
  void erase(Appender& appender, Version floor) {
    write_back(appender, version_is("<", floor), true);
  }

  // The same for one key, and gives how many rows it had.
  std::uint64_t erase_key(Appender& appender, const TableSpec& spec, const RowFormat& format,
                          const Erasure& erasure) {
    return write_back(appender,
                      version_is("<", erasure.below) + key_sql(spec, format, member_, *erasure.key),
                      true);
  }

  // Writes the live rows again that have a value in a field which no column shows any more, without
  // that value. Each keeps its version, so any later change outranks it.
  void clear_retired_fields(Appender& appender) {
    const std::string has_values = has_values_sql(fields_, member_.retired);
    if (has_values.empty()) return;
    const std::string condition = version_is(">=", member_.floor.version) + " AND " + has_values;
    // BigQuery bills the columns that a query names, and mostly there is nothing to do.
    if (count(condition) != 0) write_back(appender, condition, false);
  }

  [[nodiscard]] std::uint64_t count(const std::string& condition, std::string_view counted = "*") {
    std::uint64_t found = 0;
    select({fmt::format("COUNT({})", counted)}, condition, [&](ResultRow& row) {
      found = values::parse_number<std::uint64_t>(row.at(0).value_or("")).value_or(0);
    });
    return found;
  }

  [[nodiscard]] Version newest_version() {
    Version newest = member_.floor.version;
    select({fmt::format("MAX(r.{})", kVersionField)}, "TRUE", [&](ResultRow& row) {
      if (row.at(0)) newest = std::max(newest, parse_version(*row[0]));
    });
    return newest;
  }

  // As Destination::scan, for rows that `spec` and `format` wrote. A key is as join_key gives it.
  void scan(const TableSpec& spec, const RowFormat& format, const RowVisitor& visit) {
    const StoredForm form(spec.name, format);
    RowEncoder encoder(form.spec(), form.format());
    RowBatch restored(format.slots.size());
    std::string key;
    KeyList keys;
    read_stored(form, live_rows(), {}, [&](const RowBatch& one) {
      const RowDigest digest = encoder.digest(one, 0);
      form.restore(one, restored, true);
      keys.clear();
      keys.add(join_key(spec, restored, 0, key));
      visit({&digest, 1}, keys);
    });
  }

  // As Destination::count_exact. Only a query knows which shapes BigQuery refuses.
  [[nodiscard]] std::uint64_t count_exact() {
    std::vector<std::string> counts;
    for (const MemberColumn& column : member_.columns) {
      const std::string text = exact_sql(column, shown_type(column));
      if (!text.empty()) counts.push_back(fmt::format("COUNT({})", text));
    }
    std::uint64_t total = 0;
    if (counts.empty()) return total;
    select(counts, live_rows(), [&](ResultRow& row) {
      for (const auto& count : row) {
        total += values::parse_number<std::uint64_t>(count.value_or("")).value_or(0);
      }
    });
    return total;
  }

  // As Destination::read_latest, read_all and read_keys, likewise.
  void read_latest(const TableSpec& spec, const RowFormat& format, const RowBatch& keys,
                   const BatchVisitor& visit) {
    read_rows(spec, format, "TRUE" + keys_sql(spec, format, keys), visit);
  }

  void read_all(const TableSpec& spec, const RowFormat& format, Version floor,
                const BatchVisitor& visit) {
    read_rows(spec, format, version_is(">=", floor), visit);
  }

  void read_keys(const TableSpec& spec, const RowFormat& format, std::span<const KeyBound> bounds,
                 Version floor, Version below, const BatchVisitor& visit) {
    std::string condition = version_is(">=", floor) + " AND " + version_is("<", below);
    for (const KeyBound& bound : bounds) condition += bound_sql(spec, format, bound).value();
    read_rows(spec, format, condition, visit, true);
  }

 private:
  static constexpr std::size_t kBatchBytes = std::size_t{4} << 20;

  [[nodiscard]] std::string live_rows() const {
    if (!query_.empty()) return "TRUE";
    return live_rows_sql(rest_.project(), table_, record_source_.has_value(), member_,
                         quote_text(format_version(member_.floor.version)));
  }

  // Gives `visit` one row at a time, as the source's text.
  void read_rows(const TableSpec& spec, const RowFormat& format, const std::string& condition,
                 const BatchVisitor& visit, bool only_locating = false) {
    std::vector<std::string> left_out;
    for (std::size_t at = 0; only_locating && at < format.slots.size(); ++at) {
      if (!spec.columns[at].locates) left_out.push_back(format.slots[at].field.name);
    }
    const StoredForm form(spec.name, format);
    RowBatch restored(format.slots.size());
    read_stored(form, condition, left_out, [&](const RowBatch& one) {
      form.restore(one, restored, false);
      visit(restored);
    });
  }

  // The same in their stored form, with NULL for the fields that are `left_out`.
  void read_stored(const StoredForm& form, const std::string& condition,
                   const std::vector<std::string>& left_out, const BatchVisitor& visit) {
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
    select(columns, condition, [&](ResultRow& row) {
      batch.clear();
      batch.add_row(parse_version(row.back().value_or("")), false);
      for (std::size_t at = 0; at < batch.width(); ++at) batch.add(row.at(at));
      visit(batch);
    });
  }

  void select(const std::vector<std::string>& columns, const std::string& condition,
              const std::function<void(ResultRow&)>& visit) {
    const std::string own =
        record_source_ ? fmt::format(" AND r.{} = {}", kRecordSource, quote_text(*record_source_))
                       : "";
    const std::string from =
        query_.empty() ? quote_table(rest_.project(), table_) : "(" + query_ + ")";
    rest_.query(fmt::format("SELECT {} FROM {} AS r WHERE {}{}", fmt::join(columns, ", "), from,
                            condition, own),
                visit);
  }

  // Sends the rows that meet `condition` back under their own versions, or a DELETE for each.
  std::uint64_t write_back(Appender& appender, const std::string& condition, bool deletes) {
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
      Parcel parcel{&form.spec(), &form.format(), &rows};
      appender.append(table_, {&parcel, 1});
      rows.clear();
    };
    std::uint64_t sent = 0;
    read_stored(form, condition, {}, [&](const RowBatch& one) {
      ++sent;
      rows.add_row(one.version(0), deletes);
      for (std::size_t at = 0; at < rows.width(); ++at) rows.add(one.cell(0, at));
      if (rows.bytes() >= kBatchBytes) flush();
    });
    flush();
    return sent;
  }

  Rest& rest_;
  TableName table_;
  std::vector<Field> fields_;
  Member member_;
  std::optional<std::string> record_source_;
  std::string query_;
};

}  // namespace walferry::bigquery
