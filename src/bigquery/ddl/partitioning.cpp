#include "bigquery/ddl/partitioning.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "bigquery/ddl/sql_tokens.h"
#include "model/values.h"

namespace walferry::bigquery {
namespace {

constexpr std::array<std::string_view, 4> kPartitionUnits = {"HOUR", "DAY", "MONTH", "YEAR"};
constexpr long double kPartitionLimit = 10'000;

// The expression with a `?` for each name that is no function's and a `#` for each number.
struct Outline {
  std::string form;
  std::vector<std::string> names;
  std::vector<std::int64_t> numbers;
};

Outline outline_of(std::string_view expression) {
  const std::vector<SqlToken> tokens = sql_tokens(expression);
  Outline outline;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const auto& [text, name] = tokens[at];
    if (const auto number = values::parse_number<std::int64_t>(text)) {
      const bool negative = outline.form.ends_with('-');
      if (negative) outline.form.pop_back();
      outline.numbers.push_back(negative ? -*number : *number);
      outline.form += '#';
    } else if (!name.empty() && (at + 1 == tokens.size() || tokens[at + 1].text != "(")) {
      outline.names.emplace_back(name);
      outline.form += '?';
    } else {
      // A `?` of the user's must not pass for a name. A `#` starts a comment.
      outline.form += text == "?" ? "!" : fold_case(text);
    }
  }
  return outline;
}

// Without its field. None if BigQuery has no such partitioning.
std::optional<Partitioning> read_outline(const Outline& outline) {
  if (outline.form == "?" || outline.form == "date(?)") return Partitioning{"", "DAY"};
  if (outline.form == "range_bucket(?,generate_array(#,#,#))") {
    const std::vector<std::int64_t>& numbers = outline.numbers;
    return Partitioning{"", "", {numbers[0], numbers[1], numbers[2]}};
  }
  if (outline.form != "date_trunc(?,?)" && outline.form != "datetime_trunc(?,?)" &&
      outline.form != "timestamp_trunc(?,?)") {
    return std::nullopt;
  }
  const auto* unit = std::ranges::find(kPartitionUnits, fold_case(outline.names[1]), fold_case);
  if (unit == kPartitionUnits.end()) return std::nullopt;
  return Partitioning{"", std::string(*unit)};
}

// Empty if there is none.
std::string_view obstacle_to(const Partitioning& partitioning, FieldType type) {
  if (partitioning.unit.empty()) {
    const auto [start, end, width] = partitioning.range;
    if (type != FieldType{Scalar::kInt64}) return "RANGE_BUCKET takes an INT64";
    const bool fits = start < end && width > 0 &&
                      (static_cast<long double>(end) - start) / width <= kPartitionLimit;
    return fits ? "" : "its range must make between 1 and 10,000 partitions";
  }
  if (type == FieldType{Scalar::kDate}) return partitioning.unit == "HOUR" ? "it has no hours" : "";
  const bool timed = type == FieldType{Scalar::kTimestamp} || type == FieldType{Scalar::kDateTime};
  return timed ? "" : "use a DATE, DATETIME or TIMESTAMP, or RANGE_BUCKET for an INT64";
}

}  // namespace

Partitioning partitioning_for(const TableSpec& spec, const Member& member) {
  if (spec.partition_by.empty()) return {};
  const Outline outline = outline_of(spec.partition_by);
  std::optional<Partitioning> partitioning = read_outline(outline);
  if (!partitioning) {
    fail(Fault::kConfig,
         "{}: on BigQuery, partition_by is a column, DATE(column), DATE_TRUNC, DATETIME_TRUNC or "
         "TIMESTAMP_TRUNC(column, HOUR, DAY, MONTH or YEAR), or RANGE_BUCKET(column, "
         "GENERATE_ARRAY(start, end, width))",
         spec.name.text());
  }
  const std::string& name = outline.names.front();
  auto column = std::ranges::find(member.columns, name, &MemberColumn::name);
  if (column == member.columns.end()) {
    column = std::ranges::find(member.columns, fold_case(name), matching_name);
  }
  if (column == member.columns.end() || is_hidden(column->id)) {
    fail(Fault::kConfig, "{}: partition_by needs the column \"{}\", which is missing or not copied",
         spec.name.text(), name);
  }
  if (const std::string_view obstacle = obstacle_to(*partitioning, column->field.type);
      !obstacle.empty()) {
    fail(Fault::kConfig, "{}: partition_by cannot use \"{}\" so, which is {}: {}", spec.name.text(),
         name, type_name(column->field.type), obstacle);
  }
  partitioning->field = column->field.name;
  return *partitioning;
}

// A member whose column has another type writes to another field, and so to the NULL partition.
void check_partitioning(const TableSpec& spec, const Member& member, const Generation& generation) {
  const Partitioning wanted = partitioning_for(spec, member);
  const Partitioning& present = generation.partitioning;
  if (wanted.field.empty()) return;
  // Empty if the member does not write there.
  const auto column_in = [](const Member& of, const std::string& field) {
    const auto found = std::ranges::find_if(
        of.columns, [&](const MemberColumn& column) { return column.field.name == field; });
    return found == of.columns.end() ? std::string() : matching_name(*found);
  };
  const bool same_column = std::ranges::all_of(generation.members, [&](const Member& other) {
    const std::string theirs = column_in(other, present.field);
    return theirs.empty() || theirs == column_in(member, wanted.field);
  });
  if (same_column && wanted.unit == present.unit && wanted.range == present.range) return;
  fail(Fault::kConfig,
       "{}: BigQuery cannot change the partitions of a table that several sources share; remove "
       "partition_by, or drop the view to have them all loaded again",
       spec.name.text());
}

std::string partitioning_sql(const TableDefinition& definition) {
  const auto& [name, unit, range] = definition.partitioning;
  if (unit.empty()) {
    return fmt::format("RANGE_BUCKET({}, GENERATE_ARRAY({}))", quote_name(name),
                       fmt::join(range, ", "));
  }
  const FieldType type = std::ranges::find(definition.fields, name, &Field::name)->type;
  if (type.scalar == Scalar::kDate && unit == "DAY") return quote_name(name);
  return fmt::format("{}_TRUNC({}, {})", type_name(type), quote_name(name), unit);
}

}  // namespace walferry::bigquery
