#include "bigquery/ddl/compatibility.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "bigquery/ddl/names.h"
#include "bigquery/ddl/view_sql.h"

namespace walferry::bigquery {
namespace {

constexpr std::size_t kKeyLimit = 16;
// record_source, the version and the last column.
constexpr std::size_t kOwnFields = 3;

std::string key_text(const Layout& layout) {
  std::vector<std::string> parts;
  parts.reserve(layout.key.size());
  for (const std::size_t position : layout.key) {
    const MemberColumn& column = layout.columns[position];
    parts.push_back(column.name + " " + column.source_type);
  }
  return fmt::format("({})", fmt::join(parts, ", "));
}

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
  Member member{spec.record_source.value_or(""), spec.owner, {{}, spec.key}};
  const std::vector<std::string> names = column_names(spec);
  for (std::size_t position = 0; position < names.size(); ++position) {
    const Column& column = spec.columns[position];
    const bool number = is_exact_number(column.type.kind) && !column.type.array;
    member.layout.columns.push_back(
        {column.id, names[position], column.type.name, number, {"", field_type(spec, position)}});
  }
  return member;
}

bool same_key(const Layout& one, const Layout& other) {
  return std::ranges::equal(one.key, other.key, [&](std::size_t first, std::size_t second) {
    const MemberColumn& left = one.columns[first];
    const MemberColumn& right = other.columns[second];
    return left.name == right.name && left.field.type == right.field.type;
  });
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
  check_fellows(spec.name, member_for(spec), members);
}

void check_claim(const Manifest& manifest, Shape shape, const TableName& name,
                 const Member& wanted) {
  const std::string view = view_name(name).text();
  if (manifest.name != name) {
    fail(Fault::kConfig, "{} and {} would both be {} in BigQuery; give one another name",
         manifest.name.text(), name.text(), view);
  }
  if (manifest.shape != shape) {
    fail(Fault::kConfig,
         "{} is already another kind of copy; drop that view, or choose another name", view);
  }
  const Member* present = manifest.live.find(wanted.record_source);
  if (present != nullptr && present->owner != wanted.owner) {
    fail(Fault::kConfig, "{} is written by {}, not by {}; choose another {}", view, present->owner,
         wanted.owner, shape == Shape::kSingle ? "name" : "record_source");
  }
}

void check_fellows(const TableName& name, const Member& wanted, std::span<const Member> members) {
  std::map<std::string, const MemberColumn*> own;
  for (const MemberColumn& column : wanted.layout.columns) own[fold_case(column.name)] = &column;
  for (const Member& member : members) {
    if (member.record_source == wanted.record_source) continue;
    if (!same_key(wanted.layout, member.layout)) {
      fail(Fault::kConfig,
           "{}: the key is {} in {} and {} in {}; make them agree with `key`, column_names or "
           "column_types, or evict one",
           name.text(), key_text(wanted.layout), wanted.record_source, key_text(member.layout),
           member.record_source);
    }
    for (const MemberColumn& theirs : member.layout.columns) {
      const auto ours = own.find(fold_case(theirs.name));
      if (ours == own.end() || common_type(*ours->second, theirs)) continue;
      fail(Fault::kConfig,
           "{}: column \"{}\" is {} in {} and {} in {}; make them agree with column_types, or "
           "rename or exclude one",
           name.text(), theirs.name, ours->second->source_type, wanted.record_source,
           theirs.source_type, member.record_source);
    }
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
