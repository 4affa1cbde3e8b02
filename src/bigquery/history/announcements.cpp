#include "bigquery/history/announcements.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/each_of.h"
#include "bigquery/ddl/column_sql.h"
#include "bigquery/history/version_sql.h"
#include "model/values.h"

namespace walferry::bigquery {
namespace {

constexpr std::string_view kTableRow = "history";
constexpr std::string_view kSnapshotRow = "snapshot";

// `subject` is a target's id or an owner.
TableDefinition define_announcements() {
  return {{{"kind"},
           {"subject"},
           {"name"},
           {"sealed"},
           {"kept_from", {Scalar::kTimestamp}},
           {"gaps", {Scalar::kInt64, true}},
           {"committed_at", {Scalar::kTimestamp}},
           {"positions", {Scalar::kJson}},
           {kVersionField}},
          {"kind", "subject"},
          {"kind", "subject"},
          "Written by walferry: how far each history is shown, and each source's snapshot."};
}

// Each gap's first moment and the first after it, in order. So a moment is in a gap just if an odd
// number of them is no later.
std::string gap_bounds(std::vector<HistoryGap> gaps) {
  std::ranges::sort(gaps, {}, &HistoryGap::from);
  std::vector<Moment> bounds;
  for (const HistoryGap& gap : gaps) {
    if (gap.to <= gap.from) continue;
    if (!bounds.empty() && gap.from + 1 < bounds.back()) {
      bounds.back() = std::max(bounds.back(), gap.to + 1);
    } else {
      bounds.insert(bounds.end(), {gap.from == 0 ? 0 : gap.from + 1, gap.to + 1});
    }
  }
  return fmt::format("{{{}}}", fmt::join(bounds, ","));
}

std::string rows_sql(std::string_view project, const TableName& table, std::string_view kind,
                     const std::vector<std::string>& subjects) {
  return fmt::format("FROM {} AS a WHERE a.kind = {} AND a.subject IN ({})",
                     quote_table(project, table), quote_text(kind),
                     fmt::join(each_of(subjects, quote_text), ", "));
}

std::string error_sql(std::string_view label, std::string_view problem) {
  return fmt::format("ERROR({})", quote_text(fmt::format("walferry: {} {}", label, problem)));
}

}  // namespace

Announcements::Announcements(const std::string& dataset, Rest& rest, Appender& appender)
    : table_({dataset_name(dataset), "snapshots"}, define_announcements(),
             "walferry's table of snapshots; set another state_database", rest, appender) {}

void Announcements::write(const Announcement& announcement, std::uint64_t generation) {
  RowBatch rows(define_announcements().fields.size() - 1);
  const auto add = [&](std::initializer_list<Cell> cells) {
    rows.add_row({generation, announcement.revision}, false);
    for (const Cell& cell : cells) rows.add(cell);
  };
  for (const AnnouncedTable& table : announcement.tables) {
    const std::string sealed = format_position(table.sealed);
    add({kTableRow, table.id, table.name.text(), table.sealed == 0 ? Cell() : Cell(sealed),
         values::format_timestamp(table.kept_from, true), gap_bounds(table.gaps), Cell(), Cell()});
  }
  if (announcement.snapshot) {
    ExactTexts positions;
    for (const auto& [id, position] : announcement.snapshot->positions) {
      positions[id] = format_position(position);
    }
    add({kSnapshotRow, announcement.owner, Cell(), Cell(), Cell(), "{}",
         values::format_timestamp(announcement.snapshot->time, true),
         positions.empty() ? "{}" : format_exact(positions)});
  }
  table_.append(rows);
}

std::string sealed_horizon(std::string_view project, const MemberHistory& history) {
  return "SELECT MAX(a.sealed) AS _below, MAX(a.kept_from) AS _kept_from, "
         "ARRAY_CONCAT_AGG(a.gaps) AS _gaps\n    " +
         rows_sql(project, history.announcements, kTableRow, {history.table.text()});
}

std::string snapshot_horizon(std::string_view project, const Member& member,
                             std::string_view label) {
  const MemberHistory& history = member.history.value();
  return fmt::format(
      "SELECT COALESCE(MAX(JSON_VALUE(a.positions, {})),\n      {}) AS _below\n    {}",
      json_path_sql(history.table.text()),
      error_sql(label,
                "is not in the snapshot: it is loading, in trouble or dropped, or its history is "
                "turned off; see `walferry status`"),
      rows_sql(project, history.announcements, kSnapshotRow, {member.owner}));
}

std::string in_gap_sql(std::string_view moment, std::string_view gaps) {
  return fmt::format("COALESCE(MOD(RANGE_BUCKET(UNIX_MICROS({}), {}), 2) = 1, FALSE)", moment,
                     gaps);
}

std::string known_moment_sql(std::string_view project, const std::vector<Member>& members,
                             std::string_view moment, std::string_view label) {
  // The members of a union may come from configurations with different state_databases.
  std::map<TableName, std::vector<std::string>> ids;
  for (const Member& member : members) {
    const MemberHistory& history = member.history.value();
    ids[history.announcements].push_back(history.table.text());
  }
  const auto parts = each_of(ids, [&](const auto& entry) {
    return "SELECT a.sealed, a.kept_from, a.gaps " +
           rows_sql(project, entry.first, kTableRow, entry.second);
  });
  // At a gap's last moment the rows are known again.
  return fmt::format(
      R"(SELECT CASE
    WHEN {moment} IS NULL THEN {null}
    WHEN COUNT(a.sealed) < {members} THEN {loading}
    WHEN {moment} < MAX(a.kept_from) THEN {expired}
    WHEN COUNTIF({in_gap}
      AND NOT UNIX_MICROS({moment}) + 1 IN UNNEST(a.gaps)) > 0 THEN {unknown}
    ELSE {moment} END AS _moment
  FROM ({rows}) AS a)",
      fmt::arg("moment", moment), fmt::arg("members", members.size()),
      fmt::arg("null", error_sql(label, "has no rows as of NULL; give a moment")),
      fmt::arg("loading", error_sql(label, "has no history yet, as its first load has not ended")),
      fmt::arg("expired", error_sql(label, "keeps no history from that long ago")),
      fmt::arg("in_gap", in_gap_sql(moment, "a.gaps")),
      fmt::arg("unknown", error_sql(label,
                                    "is not known at that moment, which is before its first load "
                                    "or in a gap of its history")),
      fmt::arg("rows", fmt::join(parts, "\n  UNION ALL ")));
}

}  // namespace walferry::bigquery
