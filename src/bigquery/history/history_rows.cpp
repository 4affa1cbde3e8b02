#include "bigquery/history/history_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <random>

#include "base/each_of.h"
#include "bigquery/ddl/column_sql.h"
#include "bigquery/history/announcements.h"
#include "bigquery/history/layout.h"
#include "bigquery/history/version_sql.h"

namespace walferry::bigquery {
namespace {

// A mark is the same each time that it is written, and its delete outranks it.
constexpr Version kMarkVersion{0, 1};
constexpr Version kForgottenVersion{0, 2};

OwnTable marks_of(Rest& rest, Appender& appender, const TableName& table) {
  return {marks_table(table), define_marks(table),
          "as walferry made it; drop it, and run `walferry resync`", rest, appender};
}

void add_mark(RowBatch& rows, Version version, std::initializer_list<Cell> cells) {
  rows.add_row(version, version == kForgottenVersion);
  for (const Cell& cell : cells) rows.add(cell);
}

}  // namespace

void store_marks(Rest& rest, Appender& appender, const TableName& table, const Seal& seal) {
  RowBatch rows(4);
  for (const Ending& ending : seal.endings) {
    add_mark(rows, kMarkVersion,
             {kEndingMark, format_version(ending.version),
              values::format_timestamp(ending.time, true), Cell()});
  }
  for (const Baseline& baseline : seal.baselines) {
    add_mark(rows, kMarkVersion,
             {kBaselineMark, format_position(baseline.load), Cell(),
              format_position(baseline.exact_from)});
  }
  if (rows.empty()) return;
  OwnTable marks = marks_of(rest, appender, table);
  // An empty one in its place would hide the rows of earlier loads.
  if (!marks.find()) fail_as_gone("a history", marks.name());
  marks.append_rare(rows);
}

HistoryRows::HistoryRows(Rest& rest, Appender& appender, const Manifest& manifest)
    : rest_(rest), appender_(appender), generation_(manifest.live) {}

MemberRows HistoryRows::events() const {
  return {rest_, ViewKind::kHistory, generation_, member()};
}

MemberRows HistoryRows::shown() const {
  const std::string& project = rest_.project();
  return events().over(fmt::format(
      "SELECT r.* FROM ({}) AS r WHERE {}",
      events_sql(project, history(), sealed_horizon(project, history())), is_open_sql()));
}

MemberRows HistoryRows::latest(Version below, const std::string& scope) const {
  return events().over(latest_sql(rest_.project(), history(), below, scope));
}

MemberRows HistoryRows::latest_with_keys() const {
  std::string scope;
  for (const std::size_t position : member().key) {
    scope += fmt::format(" AND {} IS NOT NULL", field_sql(member().columns[position].field.name));
  }
  return latest({std::numeric_limits<std::uint64_t>::max(), 0}, scope);
}

// It removes up to a position and not up to a time, so that a version never outlasts the event
// that ended it, whatever the source's clock has done.
void HistoryRows::expire(std::uint64_t sealed, Moment kept_from) {
  const std::string moment = moment_sql(kept_from);
  const Version below = first_version(
      fmt::format("SELECT MIN(r._version) FROM {0} AS r WHERE r._valid_from >= {2} UNION ALL "
                  "SELECT MIN(m.position) FROM {1} AS m WHERE m.moment >= {2}",
                  table_sql(), marks_sql(), moment),
      {sealed, 0});
  // This holds for every event below that position, and lets BigQuery skip the later partitions.
  const std::string scope = " AND r._valid_from < " + moment;
  rest_.jobs().execute("history",
                       fmt::format("DELETE FROM {} AS r WHERE {}{} AND {}", table_sql(),
                                   version_is("<", below), scope, is_past_sql(below, scope)));
  forget_marks(below);
}

std::uint64_t HistoryRows::erase(const TableSpec& spec, const RowFormat& format,
                                 const Erasure& erasure) {
  std::string scope = key_sql(spec, format, member(), *erasure.key);
  if (history().steady.size() != member().key.size()) {
    // Under an earlier key, a part of a chain could match. The rest would then last longer.
    scope = fmt::format(" AND r._chain IN (SELECT r._chain FROM {} AS r WHERE TRUE{})", table_sql(),
                        scope);
  }
  std::string condition = version_is("<", erasure.below) + scope;
  if (erasure.live) condition += " AND " + is_past_sql(erasure.below, scope);
  const std::uint64_t found = events().count("history", condition, "DISTINCT " + event_id_sql());
  if (found != 0) {
    rest_.jobs().execute("history",
                         fmt::format("DELETE FROM {} AS r WHERE {}", table_sql(), condition));
  }
  return found;
}

void HistoryRows::clear_retired_fields() {
  const std::string condition = has_values_sql(generation_.fields, member().retired);
  // BigQuery bills the columns that a query names, and mostly there is nothing to do.
  if (condition.empty() || events().count("history", condition) == 0) return;
  salt_chains();
  std::vector<std::string> assignments;
  for (const Field& field : generation_.fields) {
    if (std::ranges::count(member().retired, field.name) == 0) continue;
    assignments.push_back(fmt::format("{} = {}", quote_name(field.name),
                                      field.type.repeated ? type_name(field.type) + "[]" : "NULL"));
  }
  assignments.push_back(fmt::format("{} = JSON_REMOVE({}, {})", kExactField, field_sql(kExactField),
                                    fmt::join(each_of(member().retired, json_path_sql), ", ")));
  rest_.jobs().execute("history", fmt::format("UPDATE {} AS r SET {} WHERE {}", table_sql(),
                                              fmt::join(assignments, ", "), condition));
}

// A chain is a hash with no key, so a guess of a value that has gone could be tested against it.
// Equal ones must stay equal. No later event joins these chains, as such a change takes a reload.
void HistoryRows::salt_chains() {
  std::random_device random;
  const std::string chain =
      fmt::format("{0} = SHA256(CONCAT('{1:08x}{2:08x}{3:08x}{4:08x}', TO_HEX(r.{0})))",
                  kChainField, random(), random(), random(), random());
  const auto update = [&](const std::string& cleared, const std::string& condition) {
    rest_.jobs().execute(
        "history", fmt::format("UPDATE {} AS r SET {}, {} = NULL WHERE {}", table_sql(), chain,
                               quote_name(cleared), condition));
  };
  std::vector<std::string> gone = history().former_key;
  std::erase_if(gone, [&](auto& name) { return std::ranges::count(member().retired, name) == 0; });
  if (!gone.empty()) update(kExactKeyField, has_values_sql(generation_.fields, gone));
  if (!history().has_been_multiset) return;
  // Where the table has a key by now, the field of the rows' hashes is retired itself.
  const MemberColumn* hashes = with_id(member().columns, kHashColumn);
  update(hashes != nullptr ? hashes->field.name : kExactKeyField,
         fmt::format("r.{} IS NOT NULL", kNumberField));
}

std::string HistoryRows::table_sql() const {
  return quote_table(rest_.project(), generation_.table);
}

std::string HistoryRows::marks_sql() const {
  return quote_table(rest_.project(), marks_table(generation_.table));
}

Version HistoryRows::first_version(const std::string& query, Version at_most) {
  rest_.jobs().query("history", query, [&](ResultRow& row) {
    if (row.at(0)) at_most = std::min(at_most, parse_version(*row[0]));
  });
  return at_most;
}

// For an event under `below`: it is no version that is still there at that position.
std::string HistoryRows::is_past_sql(Version below, const std::string& scope) const {
  return fmt::format(
      "({0} IN (SELECT {0} FROM ({1}) AS r WHERE NOT {2}) OR (r._event = {3} AND r._version NOT IN "
      "(SELECT m.position FROM {4} AS m WHERE m.kind = {5})))",
      event_id_sql(), events_sql(rest_.project(), history(), fixed_horizon(below), scope),
      is_open_sql(), quote_text(kLoadEvent), marks_sql(), quote_text(kBaselineMark));
}

// No event is left under the last ending that is itself under `below`.
void HistoryRows::forget_marks(Version below) {
  RowBatch rows(4);
  rest_.jobs().query(
      "history",
      fmt::format("SELECT m.kind, m.position FROM {0} AS m WHERE m.position < "
                  "(SELECT MAX(e.position) FROM {0} AS e WHERE e.kind = {1} AND e.position < {2})",
                  marks_sql(), quote_text(kEndingMark), quote_text(format_version(below))),
      [&](ResultRow& row) {
        add_mark(rows, kForgottenVersion, {row.at(0), row.at(1), Cell(), Cell()});
      });
  marks_of(rest_, appender_, generation_.table).append_rare(rows);
}

}  // namespace walferry::bigquery
