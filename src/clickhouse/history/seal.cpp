#include "clickhouse/history/seal.h"

#include <fmt/format.h>

#include "base/timing.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/history/names.h"
#include "clickhouse/history/seal_sql.h"
#include "clickhouse/mutations.h"
#include "clickhouse/table_gc.h"
#include "model/values.h"

namespace walferry::clickhouse::history {
namespace {

// The server holds a pass's plan in memory.
constexpr std::uint64_t kRowsPerPass = 1'000'000;
constexpr std::chrono::seconds kLongestCall{5};
// About twice what a pass takes one core, with no projections. On a busy server it waits far
// longer, which must not count against `snapshot_share`.
constexpr std::chrono::milliseconds kMostPerPass{150};
constexpr std::chrono::nanoseconds kMostPerRow{250};

struct Counts {
  std::uint64_t planned = 0;
  std::uint64_t loaded = 0;
  std::uint64_t all = 0;
};

Counts count_new_rows(Server& server, const SealSql& sql) {
  const Row row =
      server.select(sql.count(), {{"empty_result_for_aggregation_by_empty_set", "0"}}).at(0);
  return {values::parse_number<std::uint64_t>(row.at(0)).value(),
          values::parse_number<std::uint64_t>(row.at(1)).value(),
          values::parse_number<std::uint64_t>(row.at(2)).value_or(0)};
}

void begin_pass(Server& server, const SealSql& sql) {
  const auto fill = [&] {
    server.insert_select(sql.fill_plan(), {{"max_threads", "1"},
                                           {"max_bytes_before_external_group_by", "268435456"}});
  };
  try {
    fill();
  } catch (const ServerError& error) {
    if (!error.missing()) throw;
    server.execute(sql.create_plan());
    fill();
  }
  server.execute(sql.mutation(),
                 {{"mutations_sync", "0"}, {"allow_nondeterministic_mutations", "1"}});
}

void end_pass(Server& server, const SealSql& sql, const TableName& plan) {
  if (!server.finds("SELECT '' WHERE " + sql.has_plan())) {
    fail(Fault::kTransient, "ClickHouse lost the plan of a seal, as it does when it restarts");
  }
  server.execute("TRUNCATE TABLE " + identifier(plan));
}

}  // namespace

Sealed seal(Cluster& cluster, const std::string& database, const TableTarget& target,
            const Seal& seal, SealProgress progress) {
  Server& server = cluster.entry();
  const TableName plan = plan_table_name(database, target.id());
  const auto sql = [&] { return SealSql(target, seal, progress, plan); };
  const auto result = [&](std::optional<SealProgress> next) {
    const auto rows = static_cast<std::int64_t>(progress.all_rows);
    return Sealed{std::move(next), kMostPerPass + (rows * kMostPerRow)};
  };
  // Also for a predecessor's seal, whose outcome decides which copy of a row is shown.
  for (const auto began = Clock::now(); await_mutations(cluster, target.table()).ended_or_fail();) {
    if (progress.passes == 0) {
      const Counts counts = count_new_rows(server, sql());
      if (counts.planned + counts.loaded == 0 && seal.endings.empty()) return result({});
      progress = {(counts.planned / kRowsPerPass) + 1, 0, counts.loaded, counts.all};
    } else if (!progress.plan.empty()) {
      end_pass(server, sql(), plan);
      progress.plan.clear();
    }
    if (progress.begun == progress.passes) {
      // A loaded row that has come again between a plan and its mutation is shown twice.
      const bool disturbed =
          progress.loaded_rows != 0 && count_new_rows(server, sql()).loaded != progress.loaded_rows;
      return result(disturbed ? std::optional(SealProgress{}) : std::nullopt);
    }
    if (progress.begun != 0 && Clock::now() - began > kLongestCall) break;
    ++progress.begun;
    progress.plan = random_id();
    begin_pass(server, sql());
  }
  return result(progress);
}

// What was never shown goes by its own time.
void expire(Cluster& cluster, const TableTarget& target, std::uint64_t sealed, Moment kept_from) {
  delete_rows(
      cluster, target.table(),
      fmt::format(
          "{from} < {sealed} AND {until} < {sealed} AND "
          "toUnixTimestamp64Micro(if({until} > {never}, {ended_at}, {valid_from})) < {kept_from}",
          fmt::arg("from", kFrom), fmt::arg("until", kUntil), fmt::arg("sealed", sealed),
          fmt::arg("never", kNeverShown), fmt::arg("ended_at", kEndedAt),
          fmt::arg("valid_from", kValidFrom), fmt::arg("kept_from", kept_from)));
}

}  // namespace walferry::clickhouse::history
