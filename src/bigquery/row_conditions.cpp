#include "bigquery/row_conditions.h"

#include <fmt/format.h>

#include <algorithm>

#include "bigquery/ddl/column_sql.h"
#include "bigquery/ddl/names.h"
#include "bigquery/encoding/constant.h"
#include "bigquery/encoding/document.h"
#include "model/column_diff.h"

namespace walferry::bigquery {
namespace {

// As in " AND r.id IN (1, 2)". None if some value has no exact constant.
std::optional<std::string> compare_sql(const RowFormat::Slot& slot, std::string_view comparison,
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
bool misfit_can_cross(const RowFormat::Slot& slot, const Column& column, const KeyBound& bound) {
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

}  // namespace

std::optional<std::string> bound_sql(const TableSpec& spec, const RowFormat& format,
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

std::string keys_sql(const TableSpec& spec, const RowFormat& format, const RowBatch& keys) {
  // A query may have 1,024 K characters, and some have this condition twice.
  constexpr std::size_t kLongest = 450'000;
  if (keys.empty()) return " AND FALSE";
  std::string condition;
  for (const std::size_t at : spec.key) {
    std::vector<std::string> texts(keys.rows());
    for (std::size_t row = 0; row < texts.size(); ++row) {
      texts[row] = keys.cell(row, at).value_or("");
    }
    std::ranges::sort(texts);
    texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
    const std::string part = compare_sql(format.slots[at], "IN", texts).value_or("");
    if (condition.size() + part.size() <= kLongest) condition += part;
  }
  return condition;
}

std::string key_sql(const TableSpec& spec, const RowFormat& format, const Member& member,
                    const RowBatch& key) {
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

std::string has_values_sql(const std::vector<Field>& fields,
                           const std::vector<std::string>& names) {
  const bool has_exact = std::ranges::count(fields, kExactField, &Field::name) != 0;
  std::vector<std::string> tests;
  for (const Field& field : fields) {
    if (std::ranges::count(names, field.name) == 0) continue;
    const std::string value = field_sql(field.name);
    tests.push_back(field.type.repeated ? "ARRAY_LENGTH(" + value + ") > 0"
                                        : value + " IS NOT NULL");
  }
  // An entry outlasts a field that is dropped.
  for (const std::string& name : names) {
    if (has_exact) tests.push_back(exact_entry_sql(name) + " IS NOT NULL");
  }
  return tests.empty() ? "" : fmt::format("({})", fmt::join(tests, " OR "));
}

std::string version_is(std::string_view comparison, Version version) {
  return fmt::format("r.{} {} {}", kVersionField, comparison, quote_text(format_version(version)));
}

}  // namespace walferry::bigquery
