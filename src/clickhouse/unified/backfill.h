#pragma once

#include <algorithm>
#include <vector>

#include "base/each_of.h"
#include "base/lease_check.h"
#include "clickhouse/client/cluster.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/design.h"
#include "clickhouse/ddl/exact_column.h"
#include "clickhouse/encoding/target.h"

namespace walferry::clickhouse {

// Copies rows into the member's table.
struct RowCopy {
  Cluster* cluster;
  std::string database;
  std::string into;
  std::string condition;
  std::vector<std::string> columns;
  std::vector<std::string> values;  // One for each column.

  void set(std::string_view column, std::string value) {
    columns.emplace_back(column);
    values.push_back(std::move(value));
  }

  // Gives whether `source` had any such rows. The statement may arrive after the member has stored
  // NULLs of its own, so it takes no row whose `rising` columns are above those that are there now.
  [[nodiscard]] bool run(const std::string& source,
                         const std::vector<std::string_view>& rising) const {
    // The conditions must apply after FINAL, or they would pick rows that have been replaced.
    Settings settings = {{"optimize_move_to_prewhere_if_final", "0"},
                         {"use_skip_indexes_if_final", "0"},
                         {"do_not_merge_across_partitions_select_final", "0"}};
    const auto bounds = each_of(rising, [](std::string_view name) {
      return fmt::format("' AND {0} <= ''' || toString(max({0})) || ''''", name);
    });
    const std::vector<Row> found =
        cluster->entry().select(fmt::format("SELECT {} FROM {} WHERE {} HAVING count() > 0",
                                            join(bounds, " || "), source, condition),
                                settings);
    if (found.empty()) return false;
    settings.emplace_back("insert_null_as_default", "0");
    const std::string statement =
        fmt::format("INSERT INTO {} ({}) SELECT {} FROM (SELECT * FROM {} WHERE {}{})", into,
                    identifiers(columns), join(values), source, condition, found[0].at(0));
    cluster->insert(database, [&](Settings all) {
      all.insert(all.end(), settings.begin(), settings.end());
      LeaseCheck::pass();
      cluster->entry().insert_select(statement, std::move(all));
    });
    return true;
  }
};

// Gives a member's rows the backfill of its added columns, which are at `positions` in its spec. A
// DEFAULT cannot do that, as it would show in the other members' rows too. So the server writes
// each live row again, with its version raised by one: that outranks a late copy of the old row,
// and no later change. The member must not have written to these columns yet, and so every NULL or
// empty array in them is an old row's. Gives false, and writes nothing, if some backfill cannot be
// stored exactly.
[[nodiscard]] inline bool backfill(Cluster& cluster, const TableTarget& target, Version floor,
                                   const std::vector<std::size_t>& positions,
                                   const StoredColumns& actual) {
  const TableSpec& spec = target.spec();
  RowCopy copy{&cluster, spec.name.space,
               cluster.insert_target(target.table(), shard_expression(key_names(spec)))};
  std::vector<std::string> unfilled;
  std::vector<Backfill> backfills;
  for (std::size_t at = 0; at < spec.columns.size(); ++at) {
    const Column& column = spec.columns[at];
    const Codec& codec = target.codecs()[at];
    const bool added = std::ranges::count(positions, at) != 0;
    const auto fill = added ? backfill_of(column, codec) : Backfill{column.name};
    if (!fill) return false;
    backfills.push_back(*fill);
    const std::string name = identifier(column.name);
    copy.set(column.name, fill->value.empty() ? name : fill->value);
    if (!fill->value.empty()) {
      unfilled.push_back(codec.type().array ? "empty(" + name + ")" : name + " IS NULL");
    } else if (fill->exact) {
      unfilled.push_back(exact_text(column.name) + " IS NULL");
    }
  }
  if (unfilled.empty()) return true;
  if (target.keeps_exact()) {
    copy.set(kExactColumn, with_exact_texts(std::string(kExactColumn), backfills));
  }
  copy.set(kRecordSource, std::string(kRecordSource));
  copy.set(kVersion, fmt::format("{} + 1", kVersion));
  copy.condition = fmt::format("{} = {} AND {} = 0 AND {} >= {} AND ({})", kRecordSource,
                               literal(spec.record_source.value_or("")), kIsDeleted, kVersion,
                               literal(floor), join(unfilled, " OR "));
  // The overlay can have rows that the table lacks. Their copies outrank them in the view.
  if (target.overlaid()) std::ignore = copy.run(identifier(overlay_name(spec.name)), {kVersion});
  // Its default would take a loaded row, whose change is no longer 0, for a much older one.
  if (find_column(actual, "_peerdb_version") != nullptr) {
    copy.set("_peerdb_version", "_peerdb_version + 1");
  }
  // A late insert of old rows may land between the two statements of a round.
  constexpr int kRounds = 5;
  for (int round = 0; round < kRounds; ++round) {
    cluster.await_rows(target.table());
    if (!copy.run(cluster.all_rows(target.table()) + " FINAL", {kVersion, kSyncedAt})) {
      return true;
    }
  }
  fail(Fault::kTransient, "{}: some rows of \"{}\" still lack the default of a new column",
       spec.name.text(), spec.record_source.value_or(""));
}

}  // namespace walferry::clickhouse
