#include "bigquery/ddl/member_design.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "bigquery/ddl/column_sql.h"
#include "bigquery/ddl/partitioning.h"
#include "bigquery/encoding/constant.h"
#include "bigquery/history/layout.h"
#include "model/typing.h"

namespace walferry::bigquery {
namespace {

// record_source, the version, the last column, and the two for exact text.
constexpr std::size_t kOwnFields = 5;
// How much of a view's text may go to the order of enums. It has each label twice.
constexpr std::size_t kLabelBudget = 30'000;
constexpr std::size_t kLabelOverhead = 10;

void check_names(const TableSpec& spec) {
  std::vector<std::string> names = column_names(spec);
  if (spec.record_source) names.emplace_back(kRecordSource);
  if (!spec.hash_key.empty()) names.push_back(column_name(spec.hash_key));
  if (spec.history != 0) {
    for (const std::string_view name : {kValidFrom, kValidTo, kEndsInGap}) names.emplace_back(name);
  }
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!seen.insert(fold_case(name)).second) {
      fail(Fault::kConfig, "{}: two columns would be called \"{}\"; rename one with column_names",
           spec.name.text(), name);
    }
  }
}

// What an override does to ordinary values where no kExactField keeps them; empty if nothing.
std::string_view loss_by_override(const Storage& storage, const Column& column) {
  if (column.type_override.empty() || storage.mapping.exact) return "";
  if (storage.type.repeated) return "it keeps no NULL and only one dimension";
  const Scalar scalar = storage.type.scalar;
  const bool number = scalar < Scalar::kString || scalar == Scalar::kFloat64;
  return number && column.type.kind == Kind::kNumeric ? "surplus digits are rounded" : "";
}

// The labels by which the view gives the column's order. None if they would pass the budget.
std::vector<std::string> order_labels(const Column& column, std::size_t& budget) {
  if (column.type.array || !column.type_override.empty()) return {};
  std::vector<std::string> labels;
  std::size_t size = 0;
  for (const std::string& label : column.type.labels) {
    std::string scratch;
    labels.emplace_back(
        std::get<std::string_view>(convert(Scalar::kString, {}, label, scratch).stored));
    size += label.size() + kLabelOverhead;
  }
  if (size > budget) return {};
  budget -= size;
  return labels;
}

}  // namespace

Storage stored_as(const MemberColumn& column) {
  return {column.field.type, column.mapping};
}

Member member_for(const TableSpec& spec) {
  Member member{spec.record_source.value_or(""), spec.owner, {}, spec.key};
  member.native_types = spec.native_types;
  const std::vector<std::string> names = column_names(spec);
  std::size_t budget = kLabelBudget;
  for (std::size_t position = 0; position < names.size(); ++position) {
    const Column& column = spec.columns[position];
    const bool number = is_exact_number(column.type.kind) && !column.type.array;
    const auto [type, mapping] = storage_of(spec, position);
    MemberColumn& added = member.columns.emplace_back(
        MemberColumn{column.id, names[position], column.type.name, number, {"", type}});
    added.mapping = mapping;
    added.hashed = column.hashed;
    added.labels = order_labels(column, budget);
  }
  return member;
}

void check_spec(const TableSpec& spec, std::span<const TableSpec> peers) {
  const std::string name = spec.name.text();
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
  std::ignore = partitioning_for(spec, member_for(spec));
  std::vector<Member> members(peers.size());
  std::ranges::transform(peers, members.begin(), member_for);
  fan_in::check_agreement(spec.name, member_for(spec), members);
}

std::vector<std::string> notices(const TableSpec& spec) {
  std::vector<std::string> lines;
  if (const TableName view = view_name(spec.name); view != spec.name) {
    lines.push_back(fmt::format("{} is called {} in BigQuery", spec.name.text(), view.text()));
  }
  if (!partitioning_for(spec, member_for(spec)).unit.empty()) {
    lines.emplace_back(
        "with partition_by on a time, BigQuery refuses a row that is over ten years old or over "
        "one year ahead, and that stops the table; order_by has no such limit");
  }
  const std::vector<std::string> names = column_names(spec);
  for (std::size_t position = 0; position < names.size(); ++position) {
    const Column& column = spec.columns[position];
    if (names[position] != column.name) {
      lines.push_back(
          fmt::format(R"(column "{}" is called "{}" in BigQuery)", column.name, names[position]));
    }
    const Storage storage = storage_of(spec, position);
    if (std::ranges::count(spec.order_by, position) != 0 && !is_clustering_type(storage.type) &&
        !is_hidden(column.id)) {
      lines.push_back(
          fmt::format(R"(column "{}" is left out of order_by: BigQuery cannot cluster {})",
                      column.name, type_name(storage.type)));
    }
    const std::string_view loss = loss_by_override(storage, column);
    if (loss.empty()) continue;
    lines.push_back(fmt::format(
        R"(column "{}" is {}: {}; {})", column.name, type_name(storage.type),
        is_key(spec, position) ? "a key that does not fit stops the table" : loss,
        spec.native_types ? "STRING holds everything"
                          : "`walferry resync --retype` keeps such values in `_exact`"));
  }
  return lines;
}

std::vector<std::string> retyped_columns(const TableSpec& spec) {
  const Member now = member_for(spec);
  const Member before = member_for(text_typed(spec));
  std::vector<std::string> names;
  for (std::size_t position = 0; position < spec.columns.size(); ++position) {
    const MemberColumn& column = now.columns[position];
    if (stored_as(column) != stored_as(before.columns[position]) || !column.labels.empty()) {
      names.push_back(spec.columns[position].name);
    }
  }
  return names;
}

}  // namespace walferry::bigquery
