#include "postgres/table/range_query.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/values.h"

namespace walferry::postgres {
namespace {

// By their text, values are equal just where they are in the destination, whatever their types.
std::string as_one_text(const std::vector<std::string>& columns) {
  return fmt::format(R"(ROW({})::text COLLATE "C")", fmt::join(columns, ", "));
}

}  // namespace

RangeQuery::RangeQuery(const CopyRequest& request, const TableAccess& access, const Extent& extent,
                       std::uint64_t index)
    : extent_(extent), lock_(access.lock()), from_where_(access.from_where()) {
  std::vector<std::string> key;
  key.reserve(request.key.size());
  for (const ColumnId id : request.key) key.push_back(access.required_column(id).name);

  for (const CopyColumn& column : request.columns) {
    if (column.id != kChildColumn) {
      values_.push_back(columns_.emplace_back(access.required_column(column.id).name));
    } else if (request.polled.contains(extent.leaf)) {
      // Above the leaf's oid is a count of the rows with the same key, which share a range.
      values_.push_back(fmt::format("{} + ((row_number() OVER (PARTITION BY {}) - 1) << 32)",
                                    extent.leaf, as_one_text(key)));
    } else {
      values_.push_back(fmt::format("{}::int8", extent.leaf));
    }
  }

  if (extent.by_hash) {
    from_where_ += fmt::format(" AND (hashtext({}) & 2147483647) % {} = {}", as_one_text(key),
                               extent.ranges(), index);
    return;
  }
  const std::uint64_t first = index * extent.pages_per_range;
  const std::uint64_t end = std::min(first + extent.pages_per_range, extent.pages);
  from_where_ += fmt::format(" AND ctid >= '({},0)'", first);
  if (extent.leaf != 0 || end < extent.pages)
    from_where_ += fmt::format(" AND ctid < '({},0)'", end);
}

std::string RangeQuery::settings() const {
  // The planner would read a small table whole for each of its ranges of pages.
  return fmt::format("{}SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL {}", lock_,
                     extent_.by_hash ? "statement_timeout = 0" : "enable_seqscan = off");
}

Connection::Patience RangeQuery::patience() const {
  return extent_.by_hash ? [] {} : Connection::Patience();
}

std::string RangeQuery::rows() const {
  return fmt::format("SELECT {} {}", fmt::join(values_, ", "), from_where_);
}

// The outer join makes a row of NULLs with the columns' present types.
std::string RangeQuery::type_functions() const {
  std::vector<std::string> names;
  std::vector<std::string> types;
  types.reserve(values_.size());
  for (std::size_t at = 0; at < values_.size(); ++at) {
    types.push_back(fmt::format("pg_typeof(r.{})", names.emplace_back(fmt::format("c{}", at))));
  }
  return fmt::format(
      "SELECT (SELECT typoutput || ' ' || typsend FROM pg_type WHERE oid = type) "
      "FROM unnest((SELECT ARRAY[{}] FROM (SELECT) one LEFT JOIN ({} LIMIT 0) r({}) ON true)) "
      "WITH ORDINALITY types(type, place) ORDER BY place",
      fmt::join(types, ", "), rows(), fmt::join(names, ", "));
}

Checksum RangeQuery::checksum(Connection& connection) const {
  const Result result = connection.query_patiently(
      fmt::format("SELECT coalesce(sum(hashtextextended({}, {}) + 9223372036854775808), 0) % "
                  "18446744073709551616 {}",
                  as_one_text(columns_), extent_.leaf, from_where_),
      patience());
  return values::parse_number<Checksum>(result.front().text(0)).value_or(0);
}

}  // namespace walferry::postgres
