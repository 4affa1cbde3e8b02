#include "bigquery/ddl/compatibility.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "bigquery/ddl/names.h"

namespace walferry::bigquery {
namespace {

constexpr std::size_t kKeyLimit = 16;
// record_source, the version and the last column.
constexpr std::size_t kOwnFields = 3;

void check_names(const TableSpec& spec) {
  std::vector<std::string> names = column_names(spec);
  if (spec.record_source) names.emplace_back(kRecordSource);
  if (!spec.hash_key.empty()) names.push_back(column_name(spec.hash_key));
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!seen.insert(fold_case(name)).second) {
      fail(Fault::kConfig, "{}: two columns would be called \"{}\"; rename one with column_names",
           spec.name.text(), name);
    }
  }
}

// What becomes of the values that `type` cannot hold; empty if it holds them all.
std::string_view possible_loss(FieldType type, const Column& column) {
  const Kind kind = column.type.kind;
  if (type.repeated) return "it keeps no NULL and only one dimension";
  const bool narrowed = !column.type_override.empty() && is_exact_number(kind);
  switch (type.scalar) {
    case Scalar::kInt64:
    case Scalar::kNumeric:
    case Scalar::kBigNumeric:
      if (narrowed) return "surplus digits are rounded, and what does not fit becomes NULL";
      return kind == Kind::kNumeric ? "NaN becomes NULL" : "";
    case Scalar::kFloat64: return narrowed ? "surplus digits are rounded" : "";
    case Scalar::kDate:
    case Scalar::kDateTime:
    case Scalar::kTimestamp: return "values outside the years 1 to 9999 are clamped";
    case Scalar::kTime: return "24:00:00 becomes 23:59:59.999999";
    case Scalar::kJson: return "numbers with too many digits are rounded";
    default: return "";
  }
}

}  // namespace

Member member_for(const TableSpec& spec) {
  Member member{spec.record_source.value_or(""), spec.owner, {}, spec.key};
  const std::vector<std::string> names = column_names(spec);
  for (std::size_t position = 0; position < names.size(); ++position) {
    const Column& column = spec.columns[position];
    const bool number = is_exact_number(column.type.kind) && !column.type.array;
    member.columns.push_back(
        {column.id, names[position], column.type.name, number, {"", field_type(spec, position)}});
  }
  return member;
}

std::string key_text(const Member& member) {
  std::vector<std::string> parts;
  parts.reserve(member.key.size());
  for (const std::size_t position : member.key) {
    const MemberColumn& column = member.columns[position];
    parts.push_back(quote_name(column.name) + " " + type_name(column.field.type));
  }
  return fmt::format("the key ({})", fmt::join(parts, ", "));
}

std::string matching_name(const MemberColumn& column) {
  return fold_case(column.name);
}

std::optional<MemberColumn> widened(MemberColumn column, const MemberColumn& other) {
  FieldType& type = column.field.type;
  if (type == other.field.type) return column;
  if (!column.number || !other.number || type.repeated || other.field.type.repeated) return {};
  type.scalar = std::max(type.scalar, other.field.type.scalar);
  return type.scalar <= Scalar::kString ? std::optional(column) : std::nullopt;
}

void check_spec(const TableSpec& spec, std::span<const TableSpec> peers) {
  const std::string name = spec.name.text();
  if (!spec.partition_by.empty()) {
    fail(Fault::kConfig,
         "{}: remove partition_by; BigQuery applies changes to the whole table regardless, and a "
         "partitioned one refuses old dates",
         name);
  }
  if (spec.clickpipes_columns) {
    fail(Fault::kConfig, "{}: clickpipes_columns is for ClickHouse only; remove it", name);
  }
  if (spec.key.size() + (spec.record_source ? 1 : 0) > kKeyLimit) {
    fail(Fault::kConfig, "{}: a BigQuery key has at most {} columns{}; choose a shorter `key`",
         name, kKeyLimit, spec.record_source ? ", with record_source" : "");
  }
  if (spec.columns.size() + kOwnFields > kFieldLimit) {
    fail(Fault::kConfig, "{}: walferry writes at most {} columns to BigQuery; exclude some", name,
         kFieldLimit - kOwnFields);
  }
  check_names(spec);
  std::vector<Member> members(peers.size());
  std::ranges::transform(peers, members.begin(), member_for);
  fan_in::check_agreement(spec.name, member_for(spec), members);
}

void check_claim(const Manifest& manifest, ViewKind kind, const TableName& name,
                 const Member& wanted) {
  const std::string view = view_name(name).text();
  if (manifest.name != name) {
    fail(Fault::kConfig, "{} and {} would both be {} in BigQuery; give one another name",
         manifest.name.text(), name.text(), view);
  }
  if (manifest.kind != kind) {
    fail(Fault::kConfig,
         "{} is already another kind of copy; drop that view, or choose another name", view);
  }
  const Member* present = find_member(manifest.live.members, wanted.record_source);
  if (kind != ViewKind::kSingle) {
    fan_in::check_owner(name, wanted, present);
  } else if (present != nullptr && present->owner != wanted.owner) {
    fail(Fault::kConfig, "{} is written by {}, not by {}; choose another name", view,
         present->owner, wanted.owner);
  }
}

std::vector<std::string> notices(const TableSpec& spec) {
  std::vector<std::string> lines;
  if (const TableName view = view_name(spec.name); view != spec.name) {
    lines.push_back(fmt::format("{} is called {} in BigQuery", spec.name.text(), view.text()));
  }
  const std::vector<std::string> names = column_names(spec);
  for (std::size_t position = 0; position < names.size(); ++position) {
    const Column& column = spec.columns[position];
    if (names[position] != column.name) {
      lines.push_back(
          fmt::format(R"(column "{}" is called "{}" in BigQuery)", column.name, names[position]));
    }
    const FieldType type = field_type(spec, position);
    const std::string_view loss = possible_loss(type, column);
    if (loss.empty()) continue;
    lines.push_back(
        fmt::format(R"(column "{}" is {}: {})", column.name, type_name(type),
                    is_key(spec, position) ? "a key that does not fit stops the table" : loss));
  }
  return lines;
}

}  // namespace walferry::bigquery
