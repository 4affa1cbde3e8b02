#include "check/table_usage.h"

#include <algorithm>
#include <set>

#include "postgres/client/sql.h"

namespace walferry::check {
namespace {

constexpr double kDaySeconds = 86'400;

// A server that has just started would make a day's rate of its first minute's writes.
constexpr const char* kCountedSeconds = R"(
  SELECT greatest(extract(epoch FROM now() - coalesce(stats_reset, pg_postmaster_start_time())),
                  3600)::int8
  FROM pg_stat_database WHERE datname = current_database())";

// A table's size could be had exactly, but only with a lock. Long values are in chunks of about
// 2,000 bytes, in a table of their own.
constexpr const char* kLeafCounts = R"(
  SELECT c.oid, greatest(c.reltuples, pg_stat_get_live_tuples(c.oid))::int8,
    coalesce(greatest(t.reltuples, pg_stat_get_live_tuples(t.oid))::int8 * 2000, 0),
    pg_stat_get_tuples_inserted(c.oid),
    pg_stat_get_tuples_updated(c.oid) + pg_stat_get_tuples_deleted(c.oid)
  FROM pg_class c LEFT JOIN pg_class t ON t.oid = c.reltoastrelid WHERE c.oid = ANY ($1::oid[]))";

constexpr const char* kColumnWidths = R"(
  SELECT c.oid, s.attname, (CASE WHEN s.avg_width = 0 THEN 0 ELSE greatest(s.avg_width, 8) END
                            * (1 - s.null_frac))::int8
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_stats s ON s.schemaname = n.nspname AND s.tablename = c.relname AND NOT s.inherited
  WHERE c.oid = ANY ($1::oid[]))";

struct LeafStatistics {
  double rows = 0;
  double long_bytes = 0;
  // In a day.
  double inserts = 0;
  double other_changes = 0;
  // By the column's name. Empty until it has been analyzed.
  std::map<std::string, double> widths;
};
using Statistics = std::map<postgres::Oid, LeafStatistics>;

Statistics read_statistics(const Survey& survey, std::chrono::milliseconds timeout) {
  std::set<postgres::Oid> leaves;
  for (const auto& [key, desired] : survey.selection.desired) {
    for (const auto& [oid, leaf] : desired.shape.leaves) leaves.insert(oid);
  }
  postgres::Connection source(source_endpoint(survey.setup, timeout));
  const auto number = [](const postgres::Row& row, int column) {
    return static_cast<double>(row.integer(column));
  };
  const double days = number(source.query(kCountedSeconds).front(), 0) / kDaySeconds;
  Statistics statistics;
  for (const postgres::Row& row : source.query(kLeafCounts, {postgres::number_array(leaves)})) {
    LeafStatistics& leaf = statistics[row.oid(0)];
    leaf = {number(row, 1), number(row, 2), number(row, 3) / days, number(row, 4) / days};
    // A standby counts no writes, and too high a bill is the lesser surprise.
    if (survey.catalog.standby) leaf.other_changes = kDaySeconds;
  }
  for (const postgres::Row& row : source.query(kColumnWidths, {postgres::number_array(leaves)})) {
    statistics[row.oid(0)].widths[row.text(1)] = number(row, 2);
  }
  return statistics;
}

double row_width(const DesiredTable& desired, const LeafStatistics& leaf) {
  double width = 0;
  for (std::size_t at = 0; at < desired.spec.columns.size(); ++at) {
    const Type& type = desired.spec.columns[at].type;
    const auto known = leaf.widths.find(desired.source_columns.at(at));
    const bool varies = type.array || type.kind == Kind::kText || type.kind == Kind::kBytes ||
                        type.kind == Kind::kJson || type.kind == Kind::kOther;
    const double guess = varies ? 32 : 8;
    width += known == leaf.widths.end() ? guess : known->second;
  }
  return width;
}

}  // namespace

std::map<TableKey, TableUsage> read_usage(const Survey& survey, const StreamConfig& stream,
                                          std::chrono::seconds between_rewrites) {
  constexpr double kCopiedInASecond = 20e6;
  Statistics statistics = read_statistics(survey, stream.timeout);
  const double most_rewrites = kDaySeconds / static_cast<double>(between_rewrites.count());
  std::map<TableKey, TableUsage> usages;
  for (const auto& [key, desired] : survey.selection.desired) {
    const Method method = desired.shape.method;
    TableUsage& usage = usages[key];
    double unstreamed = 0;
    double removals = 0;
    for (const auto& [oid, shape] : desired.shape.leaves) {
      const LeafStatistics& leaf = statistics[oid];
      usage.rows += leaf.rows;
      usage.bytes += (leaf.rows * row_width(desired, leaf)) + leaf.long_bytes;
      if (!survey.setup.streams()) continue;
      const bool polled = shape.polled || method == Method::kRecopy;
      (polled ? unstreamed : usage.changes) += leaf.inserts;
      (polled || method == Method::kInserts ? unstreamed : usage.changes) += leaf.other_changes;
      removals += leaf.other_changes;
    }
    const double time_allows =
        kDaySeconds * stream.recopy_share * kCopiedInASecond / std::max(usage.bytes, 1.0);
    usage.copies = std::min({unstreamed, most_rewrites, time_allows});
    if (method == Method::kMultiset) usage.searches = std::min(removals, most_rewrites);
  }
  return usages;
}

}  // namespace walferry::check
