#include "clickhouse/history/seal_sql.h"

#include <fmt/format.h>

#include <utility>

#include "base/each_of.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/design.h"
#include "clickhouse/history/names.h"
#include "clickhouse/table_gc.h"

namespace walferry::clickhouse::history {
namespace {

// Fills in walferry's own columns and values, beside the caller's arguments.
template <typename... Arguments>
std::string sql(std::string_view text, const Arguments&... arguments) {
  return fmt::format(fmt::runtime(text), arguments..., fmt::arg("version", kVersion),
                     fmt::arg("deleted", kIsDeleted), fmt::arg("synced", kSyncedAt),
                     fmt::arg("valid_from", kValidFrom), fmt::arg("ended_at", kEndedAt),
                     fmt::arg("from", kFrom), fmt::arg("until", kUntil),
                     fmt::arg("unsealed", kUnsealed), fmt::arg("never", kNeverShown),
                     fmt::arg("open", kOpen), fmt::arg("lowest", Version::kLowestChange),
                     fmt::arg("removes", hidden_name(kRemovesColumn)));
}

// What the later steps need of a row. Of the copies of one version, that with the highest `_w_rank`
// and then the earliest `_w_synced` is shown.
std::string row_fields(const std::string& key, bool multiset) {
  return sql(
      "{0} AS _w_key, {version} AS _w_version, {synced} AS _w_synced, {from} AS _w_from, "
      "toUnixTimestamp64Micro({valid_from}) AS _w_time, "
      "multiIf({until} = {never}, 0, {until} = {unsealed}, 1, 2) AS _w_rank, {1} AS _w_ends_only",
      key, sql(multiset ? "{removes}" : "{deleted}"));
}

}  // namespace

SealSql::SealSql(const TableTarget& target, const Seal& seal, const SealProgress& progress,
                 TableName plan)
    : seal_(seal),
      progress_(progress),
      plan_(std::move(plan)),
      table_(identifier(target.table())),
      multiset_(target.spec().keyless()),
      key_(identity_of(target, key_names(target.spec()))),
      kin_(multiset_ ? std::string(hidden_name(kHashColumn)) : key_) {}

std::string SealSql::of_load(bool whole_only) const {
  std::vector<std::string> loads;
  for (const Baseline& baseline : seal_.baselines) {
    if (baseline.whole || !whole_only) loads.push_back(std::to_string(baseline.load));
  }
  if (loads.empty()) return "0";
  return sql("({from} IN ({0}) AND toUInt64({version}) < {lowest} AND NOT {deleted})", join(loads));
}

// The rows of a load that was given up do not count, unless a predecessor has sealed them.
std::string SealSql::new_rows() const {
  return sql(
      "{from} >= {0} AND {from} < {1} AND "
      "(toUInt64({version}) >= {lowest} OR {deleted} OR {until} > {never} OR {2})",
      seal_.from, seal_.below, of_load(false));
}

std::string SealSql::in_pass() const {
  if (progress_.passes == 1) return "1";
  return fmt::format("sipHash64({}) % {} = {}", kin_, progress_.passes, progress_.begun - 1);
}

std::string SealSql::count() const {
  return sql(
      "SELECT toString(countIf(NOT {0})), toString(countIf({0})), "
      "ifNull(toString((SELECT count() FROM {1})), '') FROM {1} WHERE {2}",
      of_load(true), table_, new_rows());
}

std::string SealSql::planned_rows() const {
  std::string rows = new_rows() + " AND " + in_pass();
  const std::string loaded = of_load(true);
  if (loaded == "0") return rows;
  // A range that was read twice is stored twice.
  return sql(
      "{0} AND (NOT {1} OR {2} IN (SELECT {2} FROM {3} WHERE {0} AND NOT {1}) OR "
      "{2} IN (SELECT any({2}) FROM {3} WHERE {0} AND {1} GROUP BY {4}, {from} "
      "HAVING count() > 1))",
      rows, loaded, kin_, table_, key_);
}

// Each row is followed by its key's next one. The copy that is to be shown comes last, so all the
// others end in their own commit.
std::string SealSql::followers_by_key() const {
  return sql(
      "SELECT _w_key, _w_version, _w_synced, _w_from, _w_time, _w_ends_only, "
      "row_number() OVER w = 1 AS _w_first, "
      "leadInFrame(_w_from, 1, toUInt64({open})) OVER w AS _w_next, "
      "leadInFrame(_w_time) OVER w AS _w_next_time "
      "FROM (SELECT {0} FROM {1} WHERE {2}) "
      "WINDOW w AS (PARTITION BY _w_key ORDER BY _w_version, _w_rank, _w_synced DESC "
      "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING)",
      row_fields(key_, multiset_), table_, planned_rows());
}

// Among equal rows between two endings, the nth removal follows the nth row that was there.
std::string SealSql::followers_by_value() const {
  const std::string rows =
      sql("SELECT {0}, {1} AS _w_hash, {2} AS _w_era FROM {3} "
          "WHERE ({4}) OR ({from} < {5} AND {until} >= {5} AND "
          "{1} IN (SELECT {1} FROM {3} WHERE {6} AND {7} AND {removes}))",
          row_fields(key_, multiset_), kin_, next_ending(kVersion, false), table_, planned_rows(),
          seal_.from, new_rows(), in_pass());
  const std::string numbered = fmt::format(
      "SELECT *, row_number() OVER (PARTITION BY _w_hash, _w_era, _w_ends_only, _w_spare "
      "ORDER BY _w_version, _w_key) AS _w_number FROM (SELECT *, row_number() OVER "
      "(PARTITION BY _w_key, _w_version ORDER BY _w_rank DESC, _w_synced) > 1 AS _w_spare FROM "
      "({}))",
      rows);
  return sql(
      "SELECT _w_key, _w_version, _w_synced, _w_from, _w_time, _w_ends_only, 0 AS _w_first, "
      "if(_w_spare, _w_from, leadInFrame(_w_from, 1, toUInt64({open})) OVER w) AS _w_next, "
      "leadInFrame(_w_time) OVER w AS _w_next_time FROM ({0}) "
      "WINDOW w AS (PARTITION BY _w_hash, _w_era, _w_spare, _w_number ORDER BY _w_ends_only "
      "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING)",
      numbered);
}

std::string SealSql::next_ending(std::string_view version, bool time) const {
  std::string none = time ? "toInt64(0)" : fmt::format("toUInt64({})", kOpen);
  if (seal_.endings.empty()) return none;
  const auto cases = each_of(seal_.endings, [&](const Ending& ending) {
    return fmt::format("{} < {}, {}", version, literal(ending.version),
                       time ? fmt::format("toInt64({})", ending.time)
                            : fmt::format("toUInt64({})", ending.version.commit));
  });
  return fmt::format("multiIf({}, {})", join(cases), none);
}

std::string SealSql::create_plan() const {
  return fmt::format(
      "CREATE TABLE IF NOT EXISTS {} (id FixedString(16), until UInt64, time Int64) "
      "ENGINE = Join(ANY, LEFT, id) SETTINGS persistent = 0",
      identifier(plan_));
}

std::string SealSql::fill_plan() const {
  std::string unsure = "0";
  for (const Baseline& baseline : multiset_ ? std::vector<Baseline>() : seal_.baselines) {
    unsure += fmt::format(" OR (_w_version = {} AND _w_next < {})",
                          literal(Version{baseline.load, 0}), baseline.exact_from);
  }
  return sql(
      "INSERT INTO {0} SELECT _w_entry.1, _w_entry.2, _w_entry.3 FROM (SELECT "
      "{1} AS _w_ending, least(_w_next, _w_ending) AS _w_until, "
      "sipHash128({2}, _w_key) AS _w_of_key, "
      "(if(_w_from < {3}, _w_of_key, sipHash128({2}, _w_key, _w_version, _w_synced)), "
      "multiIf(_w_ends_only, {unsealed}, _w_until <= _w_from OR {4}, {never}, _w_until), "
      "if(_w_next <= _w_ending, _w_next_time, {5})) AS _w_own, "
      "arrayJoin(if(_w_first, [_w_own, (_w_of_key, _w_from, _w_time)], [_w_own])) AS _w_entry "
      "FROM ({6})) UNION ALL SELECT sipHash128({2}), {open}, 0",
      identifier(plan_), next_ending("_w_version", false), literal(progress_.plan), seal_.from,
      unsure, next_ending("_w_version", true),
      multiset_ ? followers_by_value() : followers_by_key());
}

// The function splits the name at its first dot, and knows no quotes.
std::string SealSql::entry(std::string_view field, const std::string& id) const {
  return fmt::format("joinGet({}, '{}', {})", literal(plan_.text()), field, id);
}

std::string SealSql::has_plan() const {
  return entry("until", "sipHash128(" + literal(progress_.plan) + ")") + " != 0";
}

// The server analyses the statement again for each part, so the usual one is kept short.
std::string SealSql::mutation() const {
  const std::string id =
      sql("if({from} < {0}, sipHash128({1}, {2}), sipHash128({1}, {2}, {version}, {synced}))",
          seal_.from, literal(progress_.plan), key_);
  std::string until = entry("until", id);
  std::string time = entry("time", id);
  // An older row that is unsealed is a marker or a copy, and must not take its key's entry.
  std::string condition =
      sql("({until} = {open} OR ({until} = {unsealed} AND {from} >= {0})) AND {1} != 0", seal_.from,
          until);
  if (seal_.endings.empty()) {
    // This spares most rows the hash, and the parts that have none of these keys all work.
    condition =
        sql("{0} IN (SELECT {0} FROM {1} WHERE {from} >= {2} AND {from} < {3} AND {4}) AND {5}",
            kin_, table_, seal_.from, seal_.below, in_pass(), condition);
  } else {
    const std::string ending = next_ending(kVersion, false);
    // The entry for a new row takes the endings into account; that for a key does not.
    const std::string by_plan = fmt::format("{0} != 0 AND {0} <= {1}", until, ending);
    until = fmt::format("if({}, {}, {})", by_plan, until, ending);
    time = fmt::format("if({}, {}, {})", by_plan, time, next_ending(kVersion, true));
    condition =
        sql("{0} AND {1} AND {from} < {2} AND "
            "({until} = {open} OR ({until} = {unsealed} AND {3}) OR ({4}))",
            has_plan(), in_pass(), seal_.below, of_load(true), condition);
  }
  return sql(
      "ALTER TABLE {0} UPDATE {until} = {1}, {ended_at} = fromUnixTimestamp64Micro({2}, 'UTC') "
      "WHERE {3}",
      table_, until, time, condition);
}

}  // namespace walferry::clickhouse::history
