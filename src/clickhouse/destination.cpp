#include "clickhouse/destination.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "base/each_of.h"
#include "base/error.h"
#include "base/guarded.h"
#include "clickhouse/client/access.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/census.h"
#include "clickhouse/ddl/own_tables.h"
#include "clickhouse/encoding/digest.h"
#include "clickhouse/encoding/native.h"
#include "clickhouse/erase.h"
#include "clickhouse/history/seal.h"
#include "clickhouse/history/tables.h"
#include "clickhouse/history/views.h"
#include "clickhouse/pipe/takeover.h"
#include "clickhouse/placement_check.h"
#include "clickhouse/room.h"
#include "clickhouse/state_table.h"
#include "clickhouse/table_gc.h"
#include "clickhouse/table_reader.h"
#include "clickhouse/unified/unified_tables.h"
#include "clickhouse/unified/withdrawal.h"

namespace walferry::clickhouse {
namespace {

class ClickHouse final : public Destination {
 public:
  explicit ClickHouse(const DestinationConfig& config) : config_(config) {}

  [[nodiscard]] Traits traits() const override {
    return {.concurrent_writes = 4, .time_share = 0.35, .table_writes_per_second = 6};
  }
  [[nodiscard]] std::string describe() const override { return cluster_.entry().address(); }
  void connect() override { cluster_.connect(); }
  std::unique_ptr<PipeTables> pipe_tables() override {
    return pipe::make_takeover(cluster_, config_);
  }

  std::vector<StateEntry> read_state(const std::string& prefix) override {
    return state_.read(prefix);
  }
  void write_state(std::span<const StateEntry> entries) override { state_.write(entries); }

  TablePlan plan(const TableSpec& spec, std::span<const TableSpec> peers) override {
    std::vector<std::string> notices;
    const std::tuple needs(spec.name.space, spec.history != 0, spec.record_source.has_value());
    if (!accessible_.with([&](const auto& checked) { return checked.contains(needs); })) {
      check_access(cluster_, config_, spec);
      notices = placement_check_.run(spec.name.space);
      accessible_.with([&](auto& checked) { checked.insert(needs); });
    }
    if (spec.history != 0) return histories_.plan(spec);
    TablePlan plan = spec.record_source ? unified_.plan(spec, peers)
                                        : own_tables::plan(cluster_, surveys_, spec);
    std::ranges::move(notices, std::back_inserter(plan.notices));
    if (cluster_.entry().facts().forbids_fsync && !told_of_fsync_.exchange(true)) {
      plan.notices.emplace_back(
          "for this and every table, ClickHouse does not let the user set fsync_after_insert and "
          "fsync_part_directory. Unless its data is in object storage, a power cut can lose rows "
          "that it had accepted; lift that constraint, or turn both on for the whole server");
    }
    return plan;
  }
  void require_room(std::span<const Demand> demands) override {
    std::set<std::string> databases;
    for (const Demand& demand : demands) {
      for (const TableName& view : demand.views) databases.insert(view.space);
    }
    // No plan is asked for a union view.
    for (const std::string& database : databases) std::ignore = placement_check_.run(database);
    clickhouse::require_room(cluster_, config_.state_database, demands);
  }
  std::vector<std::string> gains(const TableSpec& spec) override {
    return columns_that_gain(spec, cluster_.features());
  }
  Created create(const TableSpec& spec, Version floor) override {
    cluster_.refresh();
    if (spec.history != 0) return histories_.create(spec);
    if (spec.record_source) return {.target = unified_.create(spec)};
    return own_tables::create(cluster_, surveys_, spec, floor);
  }
  // A table that is found gone is reloaded, or its record forgotten. So one look does not decide
  // that, and a look at a replica that is behind decides nothing.
  std::vector<Opened> open(std::span<const TableRef> tables) override {
    std::vector<Opened> opened = look_at(tables);
    std::vector<std::size_t> doubtful;
    for (std::size_t at = 0; at < tables.size(); ++at) {
      const TableRef& table = tables[at];
      if (opened[at].error || !is_doubtful(table, opened[at])) continue;
      if (std::optional<Error> lag = find_lag(cluster_, table.spec.name, table.id)) {
        opened[at] = {.error = std::move(lag)};
      } else {
        doubtful.push_back(at);
      }
    }
    std::vector<Opened> again =
        look_at(each_of(doubtful, [&](std::size_t at) { return tables[at]; }));
    for (std::size_t at = 0; at < doubtful.size(); ++at)
      opened[doubtful[at]] = std::move(again[at]);
    return opened;
  }
  TargetPtr alter(const TableSpec& from, const TableSpec& to, const std::string& id,
                  Version floor) override {
    if (to.history != 0) return histories_.alter(from, to, id);
    return to.record_source ? unified_.alter(from, to, id, floor)
                            : own_tables::alter(cluster_, from, {to, id, floor});
  }
  TargetPtr expose(const Target& target, Version floor) override {
    const TableTarget& table = TableTarget::of(target);
    if (target.spec().history != 0) return std::make_shared<TableTarget>(table);
    return target.spec().record_source ? unified_.expose(table, floor)
                                       : own_tables::expose(cluster_, table, floor);
  }
  void drop(const TableSpec& spec) override {
    spec.history != 0 ? histories_.remove(spec) : own_tables::remove(cluster_, spec);
  }

  void write(std::span<Delivery> deliveries) override {
    if (deliveries.empty()) return;
    const TableTarget& target = TableTarget::of(*deliveries.front().target);
    const TableSpec& spec = target.spec();

    // Another member may have widened a unified table's column. Elsewhere a type that differs is
    // someone's change to our table, and converting to it could lose values unnoticed.
    guard_.run(target.table(), target.id(), [&] {
      cluster_.insert(spec.name.space, [&](Settings settings) {
        insert(cluster_.insert_target(target.table(), shard_expression(key_names(spec))),
               deliveries, spec.record_source.has_value(), std::move(settings));
      });
    });
  }

  void write_overlay(std::span<Delivery> deliveries) override {
    if (deliveries.empty()) return;
    const TableTarget& target = TableTarget::of(*deliveries.front().target);
    // An overlay's columns may be wider than its table's.
    if (!target.overlaid()) return;
    cluster_.insert(target.table().space, [&](Settings settings) {
      insert(identifier(overlay_name(target.table())), deliveries, true, std::move(settings));
    });
  }
  void trim(const Target& target, Version from, Version below) override {
    if (!TableTarget::of(target).overlaid()) return;
    delete_from_overlay(cluster_.entry(), target.spec().name,
                        fmt::format("{0} AND {1} >= {2} AND {1} < {3}", own_rows(target.spec()),
                                    kVersion, literal(from), literal(below)));
  }

  void sweep(const Target& target, Version floor) override {
    if (target.spec().history != 0) return;
    const TableTarget& table = TableTarget::of(target);
    const std::string hidden = rows_below(target.spec(), floor);
    // No trim knows of the rows that an earlier session has left there.
    if (table.overlaid()) delete_from_overlay(cluster_.entry(), table.table(), hidden);
    delete_rows(cluster_, table.table(), hidden);
  }
  void purge(const Target& target, Version horizon, std::chrono::seconds age) override {
    clickhouse::purge(cluster_, TableTarget::of(target), horizon, age);
  }
  Version newest_version(const Target& target) override {
    return clickhouse::newest_version(cluster_, TableTarget::of(target));
  }
  std::map<std::string, std::size_t> active_parts() override {
    return clickhouse::active_parts(cluster_);
  }

  void join_view(const TableName& view, const std::string& hash_key,
                 const std::string& record_source, const Target& member) override {
    join_union(cluster_, registry_, view, hash_key, record_source, TableTarget::of(member));
  }
  bool has_text_typed_member(const TableName& unified) override {
    const Objects objects = look_up(*cluster_.nodes().front().server, {cluster_.storage(unified)});
    const Object* table = objects.find(cluster_.storage(unified));
    const bool is_table = table != nullptr && table->marker.role == Role::kUnified;
    // That spares reading all the members of a table that was made with native types.
    if (is_table && !table->marker.date_type.empty()) return false;
    const auto members = registry_.read({unified, is_table ? table->marker.id : ""});
    return !std::ranges::all_of(members, &Member::native_types);
  }
  void evict(const TableName& unified, const std::string& record_source) override {
    await_replicas(cluster_, unified, {});
    const Objects objects = look_up(*cluster_.nodes().front().server, {cluster_.storage(unified)});
    const Object* table = objects.find(cluster_.storage(unified));
    if (table != nullptr && table->marker.role == Role::kUnified) {
      unified_.evict(unified, *table, record_source);
    } else {
      leave_union(registry_, unified, record_source, false);
    }
    leave_history(unified, record_source);
  }

  void withdraw(const TableSpec& spec, const std::vector<Column>& columns) override {
    withdraw_values(cluster_, spec, columns);
  }

  void hash_versions(const TableSpec& spec, const HashedColumns& columns) override {
    histories_.hash_versions(spec, columns);
  }

  Sealed seal(const Target& target, const Seal& seal, SealProgress progress) override {
    return history::seal(cluster_, config_.state_database, TableTarget::of(target), seal,
                         std::move(progress));
  }
  void announce(const Announcement& announcement) override {
    announcements_.write(history::format_announcement(announcement));
  }
  void expire(const Target& target, std::uint64_t sealed, Moment kept_from) override {
    history::expire(cluster_, TableTarget::of(target), sealed, kept_from);
  }
  void leave_history(const TableName& unified, const std::string& record_source) override {
    leave_union(registry_, unified, record_source, true);
  }

  std::uint64_t erase(const Target& target, const Erasure& erasure) override {
    return clickhouse::erase(cluster_, TableTarget::of(target), erasure);
  }

  std::vector<RowDigest> digest(const Target& target, const RowBatch& rows) override {
    return digest_rows(TableTarget::of(target), rows);
  }
  std::vector<std::string> key_values(const Target& target, std::string_view stored_key) override {
    return key_texts(TableTarget::of(target), stored_key);
  }
  void scan(const Target& target, const RowBatch* only, const RowVisitor& visit) override {
    clickhouse::scan(cluster_, TableTarget::of(target), only, visit);
  }

  std::uint64_t count_exact(const Target& target) override {
    return clickhouse::count_exact(cluster_, TableTarget::of(target));
  }

  void read_latest(const Target& target, const RowBatch& keys, Version below,
                   const BatchVisitor& visit) override {
    clickhouse::read_latest(cluster_, TableTarget::of(target), keys, below, visit);
  }
  void read_all(const Target& target, Version floor, const BatchVisitor& visit) override {
    clickhouse::read_all(cluster_, TableTarget::of(target), floor, visit);
  }
  bool can_apply(const Target& target, const KeyBound& bound) override {
    return bound_condition(TableTarget::of(target), bound).has_value();
  }
  void read_keys(const Target& target, std::span<const KeyBound> bounds, Version floor,
                 Version below, const BatchVisitor& visit) override {
    clickhouse::read_keys(cluster_, TableTarget::of(target), bounds, floor, below, visit);
  }

 private:
  bool is_doubtful(const TableRef& table, const Opened& opened) {
    if (!opened.target) return true;
    return cluster_.placement(table.spec.name.space).can_lag() &&
           (!opened.intact ||
            TableTarget::of(*opened.target).table() != cluster_.storage(table.spec.name));
  }

  std::vector<Opened> look_at(std::span<const TableRef> tables) {
    // The members of each unified table are opened together, and so are all the histories, and all
    // the other tables.
    std::map<std::tuple<bool, TableName, std::string>, std::vector<std::size_t>> groups;
    for (std::size_t at = 0; at < tables.size(); ++at) {
      const auto& [spec, id, floor] = tables[at];
      const bool unified = spec.record_source.has_value();
      groups[{spec.history != 0, unified ? spec.name : TableName(), unified ? id : ""}].push_back(
          at);
    }
    std::vector<Opened> opened(tables.size());
    for (const auto& [key, places] : groups) {
      std::vector<Opened> results =
          open_group(each_of(places, [&](std::size_t at) { return tables[at]; }));
      for (std::size_t at = 0; at < places.size(); ++at)
        opened[places[at]] = std::move(results[at]);
    }
    return opened;
  }

  std::vector<Opened> open_group(std::span<const TableRef> group) {
    if (group.front().spec.history != 0) return histories_.open(group);
    if (!group.front().spec.record_source) return own_tables::open(cluster_, group);
    try {
      return unified_.open(group);
    } catch (const Error& error) {
      if (error.fault() == Fault::kTransient) throw;
      return std::vector(group.size(), Opened{.error = error});
    }
  }

  void insert(const std::string& into, std::span<Delivery> deliveries, bool may_convert,
              Settings settings) {
    std::vector<std::vector<Alteration>> alterations;
    const auto body = native_body(fmt::format("INSERT INTO {} ({}) FORMAT Native", into,
                                              identifiers(inserted_columns(deliveries))),
                                  deliveries, alterations);
    settings.emplace_back("input_format_native_allow_types_conversion", may_convert ? "1" : "0");
    // JSON takes {"a.b": 1} and {"a": {"b": 2}} for one path, and would refuse a value with both.
    settings.emplace_back("type_json_skip_duplicated_paths", "1");
    // Searching a new part for repeated keys is nearly half of an insert's work. Without that,
    // FINAL searches it until it is merged with the load's other parts.
    if (std::ranges::all_of(deliveries, &Delivery::bulk)) {
      settings.emplace_back("optimize_on_insert", "0");
    }
    cluster_.entry().insert(*body, std::move(settings));
    for (std::size_t at = 0; at < deliveries.size(); ++at) {
      deliveries[at].alterations = std::move(alterations[at]);
    }
  }

  DestinationConfig config_;
  Cluster cluster_{config_};
  own_tables::Surveys surveys_;
  // Each database that has been checked, and whether for a history and for a unified table.
  Guarded<std::set<std::tuple<std::string, bool, bool>>> accessible_;
  PlacementCheck placement_check_{cluster_, config_};
  InsertGuard guard_{cluster_};
  std::atomic<bool> told_of_fsync_{false};
  StateTable state_{cluster_, {config_.state_database, "state"}};
  StateTable announcements_{cluster_, {config_.state_database, "snapshots"}};
  history::Tables histories_{cluster_, announcements_};
  MemberRegistry registry_{cluster_};
  UnifiedTables unified_{cluster_, registry_};
};

}  // namespace

std::unique_ptr<Destination> make_destination(const DestinationConfig& config) {
  return std::make_unique<ClickHouse>(config);
}

}  // namespace walferry::clickhouse
