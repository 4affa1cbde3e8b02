#include "clickhouse/history/views.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/each_of.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/history/names.h"

namespace walferry::clickhouse::history {
namespace {

std::string snapshot_key(const std::string& owner) {
  return "source/" + owner;
}

std::string table_key(const std::string& id) {
  return "table/" + id;
}

class ViewMaker {
 public:
  ViewMaker(const Cluster& cluster, const TableSpec& spec, const Object& table,
            const TableName& announcements)
      : known_(cluster.entry().facts().settings),
        spec_(spec),
        table_(table),
        announcements_(announcements) {
    for (const Column& column : spec.columns) {
      const StoredColumn* stored = find_column(table.columns, column.name);
      if (stored != nullptr && !is_hidden(column.id)) shown_.push_back(*stored);
    }
    for (const StoredColumn& column : table.columns) {
      if (column.is_materialized() || column.is_exact()) shown_.push_back(column);
    }
  }

  [[nodiscard]] DerivedObject snapshot() const {
    const std::string position =
        fmt::format("JSONExtractUInt({}, 'positions', {})", announced(snapshot_key(spec_.owner)),
                    literal(table_.marker.id));
    const std::string below = checked(
        position,
        refusal("_walferry_position = 0",
                "is not in the snapshot: it is still being loaded, is in trouble, or its history "
                "is no longer kept. `walferry status` says which"));
    // With AND, each comparison would filter the columns by itself, which costs a seventh of a
    // scan.
    return view(snapshot_view(name_), shown_,
                fmt::format("WITH {0} AS _walferry_below\nSELECT {1} FROM {2}\n"
                            "WHERE bitAnd({3} < _walferry_below, {4} >= _walferry_below)",
                            below, names_of(shown_), versions(), kFrom, kUntil));
  }

  [[nodiscard]] DerivedObject history() const {
    StoredColumns columns = shown_;
    std::ranges::copy(period_columns(), std::back_inserter(columns));
    // Gaps do not overlap, so a moment is in one just if the last bound before it is a start.
    const std::string in_gap = fmt::format(
        "has({0}, roundDown(toUnixTimestamp64Micro({2}) - 1, arrayConcat([toInt64(-1)], {0}, "
        "{1})))",
        moments("gap_starts"), moments("gap_ends"), kEndedAt);
    return view(history_view(name_), columns,
                fmt::format("WITH {sealed} AS _walferry_below\nSELECT {shown}, {valid_from},\n"
                            "if({until} < _walferry_below, {ended_at}, NULL) AS {valid_to},\n"
                            "toBool({until} < _walferry_below AND {in_gap}) AS {gap}\n"
                            "FROM {versions}\nWHERE {is_sealed}",
                            fmt::arg("sealed", sealed("")), fmt::arg("shown", names_of(shown_)),
                            fmt::arg("valid_from", kValidFrom), fmt::arg("until", kUntil),
                            fmt::arg("ended_at", kEndedAt), fmt::arg("valid_to", kValidTo),
                            fmt::arg("in_gap", in_gap), fmt::arg("gap", kEndsInGap),
                            fmt::arg("versions", versions()), fmt::arg("is_sealed", is_sealed())));
  }

  // A view with a parameter lists no columns, so it could not keep kExactColumn out of SELECT *.
  [[nodiscard]] DerivedObject as_of() const {
    StoredColumns columns = shown_;
    std::erase_if(columns, std::mem_fn(&StoredColumn::is_exact));
    const std::string at = fmt::format("toUnixTimestamp64Micro({})", kAt);
    const std::string refusals = fmt::format(
        " + {} + {}",
        refusal(fmt::format("{} < JSONExtractInt({}, 'kept_from')", at, entry_),
                "no longer has the versions of that moment, which is older than its `history`"),
        refusal(
            fmt::format("arrayExists((_walferry_a, _walferry_b) -> {0} > _walferry_a AND {0} < "
                        "_walferry_b, {1}, {2})",
                        at, moments("gap_starts"), moments("gap_ends")),
            "is not known at that moment, which is before its history began or in a gap of it"));
    return view(
        as_of_view(name_), {},
        fmt::format("WITH {0} AS _walferry_below\nSELECT {1} FROM {2}\nWHERE {3} AND {4} <= {5} "
                    "AND ({6} >= _walferry_below OR {7} > {5})",
                    sealed(refusals), names_of(columns), versions(), is_sealed(), kValidFrom, kAt,
                    kUntil, kEndedAt));
  }

 private:
  static std::string names_of(const StoredColumns& columns) {
    return identifiers(each_of(columns, &StoredColumn::name));
  }

  // The server evaluates equal scalar subqueries once in a query, whichever views have them. So
  // all of a source's snapshots must spell this one alike.
  [[nodiscard]] std::string announced(const std::string& key) const {
    return fmt::format("ifNull((SELECT argMax(value, revision) FROM {} WHERE key = {}), '')",
                       identifier(announcements_), literal(key));
  }

  [[nodiscard]] std::string moments(std::string_view field) const {
    return fmt::format("JSONExtract({}, '{}', 'Array(Int64)')", entry_, field);
  }

  // Within a scalar subquery, it fails the query even where the table has no rows.
  [[nodiscard]] std::string refusal(const std::string& condition, std::string_view problem) const {
    return fmt::format("throwIf({}, {})", condition,
                       literal(fmt::format("walferry: {} {}", name_.text(), problem)));
  }

  // The position as a scalar subquery, which fails if one of a sum of refusals does.
  [[nodiscard]] std::string checked(const std::string& position, std::string refusals) const {
    // Recent releases ignore a view's settings where the reader may not set them.
    if (known_.has(kSharedParts)) {
      refusals +=
          " + " +
          refusal(
              fmt::format("getSetting({})", literal(kSharedParts)),
              fmt::format(
                  "cannot be read exactly by this user, for whom the "
                  "server ignores a view's settings. Put {} = 0 in "
                  "the user's profile, or let the user set it, with readonly = 2 and no constraint",
                  kSharedParts));
    }
    return fmt::format(
        "assumeNotNull((SELECT _walferry_position + {} FROM (SELECT {} AS _walferry_position)))",
        refusals, position);
  }

  [[nodiscard]] std::string sealed(const std::string& refusals) const {
    return checked(
        fmt::format("JSONExtractUInt({}, 'sealed')", entry_),
        refusal("_walferry_position = 0", "has no history yet, as it is still being loaded") +
            refusals);
  }

  static std::string is_sealed() {
    return fmt::format("{} < _walferry_below AND {} > {}", kFrom, kUntil, kNeverShown);
  }

  // A query takes its list of a table's parts before it evaluates its scalar subqueries, and so
  // could get a position that those parts are not sealed for. Within view(), it takes them after.
  [[nodiscard]] std::string versions() const {
    return fmt::format("view(SELECT {}, {}, {}, {}, {} FROM {})", names_of(shown_), kValidFrom,
                       kEndedAt, kFrom, kUntil, identifier(table_.name));
  }

  [[nodiscard]] DerivedObject view(TableName name, const StoredColumns& listed,
                                   std::string query) const {
    std::vector<std::string> settings;
    if (known_.has(kSharedParts)) settings.push_back(fmt::format("{} = 0", kSharedParts));
    // A seal has a subquery, and so would fail each query that tried to apply it.
    if (known_.allows("apply_mutations_on_fly", "0")) {
      settings.emplace_back("apply_mutations_on_fly = 0");
    }
    if (!settings.empty()) query += "\nSETTINGS " + join(settings);
    const std::string list =
        listed.empty() ? "" : "(" + join(each_of(listed, &StoredColumn::view_definition)) + ")\n";
    return {std::move(name), Role::kHistoryView, table_.marker.id, list + "AS (" + query + ")"};
  }

  const Profile& known_;
  const TableSpec& spec_;
  const Object& table_;
  const TableName& announcements_;
  const TableName name_ = table_of_history(spec_.name);
  const std::string entry_ = announced(table_key(table_.marker.id));
  StoredColumns shown_;
};

}  // namespace

StoredColumns period_columns() {
  return {{std::string(kValidFrom), std::string(kMomentType)},
          {std::string(kValidTo), fmt::format("Nullable({})", kMomentType)},
          {std::string(kEndsInGap), "Bool"}};
}

std::vector<DerivedObject> make_views(const Cluster& cluster, const TableSpec& spec,
                                      const Object& table, const TableName& announcements) {
  const ViewMaker maker(cluster, spec, table, announcements);
  return {maker.history(), maker.as_of(), maker.snapshot()};
}

std::vector<StateEntry> format_announcement(const Announcement& announcement) {
  std::vector<StateEntry> entries;
  const auto add = [&](std::string key, const nlohmann::json& value) {
    entries.push_back({std::move(key),
                       value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
                       announcement.revision});
  };
  for (const AnnouncedTable& table : announcement.tables) {
    add(table_key(table.id), {{"table", table_of_history(table.name).text()},
                              {"sealed", table.sealed},
                              {"gap_starts", each_of(table.gaps, &HistoryGap::from)},
                              {"gap_ends", each_of(table.gaps, &HistoryGap::to)},
                              {"kept_from", table.kept_from}});
  }
  if (const std::optional<AnnouncedSnapshot>& snapshot = announcement.snapshot) {
    add(snapshot_key(announcement.owner),
        {{"time", snapshot->time}, {"positions", snapshot->positions}});
  }
  return entries;
}

}  // namespace walferry::clickhouse::history
