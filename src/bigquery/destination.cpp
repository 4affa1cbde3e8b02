#include "bigquery/destination.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "base/parallel.h"
#include "bigquery/client/appender.h"
#include "bigquery/ddl/catalog.h"
#include "bigquery/ddl/manifest_edits.h"
#include "bigquery/ddl/names.h"
#include "bigquery/ddl/text_keys.h"
#include "bigquery/history/history_catalog.h"
#include "bigquery/history/history_rows.h"
#include "bigquery/member_rows.h"
#include "bigquery/state_table.h"
#include "bigquery/target.h"
#include "config/url.h"

namespace walferry::bigquery {
namespace {

TargetPtr required(TargetPtr target, const TableSpec& spec) {
  if (!target) fail(Fault::kTransient, "{} was changed by someone else", spec.name.text());
  return target;
}

// For checks that do no I/O, and so would refuse the same again.
void refuse_for_good(const std::function<void()>& check) {
  try {
    check();
  } catch (const Error& error) {
    throw error.as_final();
  }
}

// For each member, the newest of the versions that a query might not show.
std::vector<StateTable::Newest> newest_unseen(std::span<const Delivery> deliveries) {
  std::vector<StateTable::Newest> found;
  for (const Delivery& delivery : deliveries) {
    if (delivery.target->spec().history != 0) continue;
    const bool stale = TableTarget::of(*delivery.target).may_be_stale();
    Version newest;
    for (std::size_t row = 0; row < delivery.rows->rows(); ++row) {
      if (stale || delivery.rows->deleted(row)) {
        newest = std::max(newest, delivery.rows->version(row));
      }
    }
    if (newest == Version{}) continue;
    found.push_back({delivery.target->spec().record_source.value_or(""), newest});
  }
  return found;
}

// The DDL that is equal to the REST calls which take one manifest to the other.
std::vector<std::string> statements(const std::string& project, const Manifest& before,
                                    const Manifest& after, const TableName& table) {
  const Generation& generation = *after.find(table);
  const Generation* old = before.find(table);
  std::vector<std::string> added;
  for (const Field& field : std::span(generation.fields).subspan(old ? old->fields.size() : 0)) {
    added.push_back(quote_name(field.name) + " " + type_name(field.type));
  }
  std::vector<std::string> list;
  if (old == nullptr) {
    const TableDefinition definition = define_table(after.kind, generation);
    list.push_back(fmt::format("CREATE TABLE {} (\n  {},\n  PRIMARY KEY (`{}`) NOT ENFORCED\n)",
                               quote_table(project, table), fmt::join(added, ",\n  "),
                               fmt::join(definition.key, "`, `")));
    if (!definition.clustering.empty()) {
      list.back() += fmt::format(" CLUSTER BY `{}`", fmt::join(definition.clustering, "`, `"));
    }
  } else if (!added.empty()) {
    list.push_back(fmt::format("ALTER TABLE {} ADD COLUMN {}", quote_table(project, table),
                               fmt::join(added, ", ADD COLUMN ")));
  }
  if (after.live != before.live) {
    const std::string query = view_query(project, after);
    list.push_back(fmt::format("CREATE OR REPLACE VIEW {} AS{}",
                               quote_table(project, view_name(after.name)),
                               query.substr(query.find('\n'))));
  }
  return list;
}

class BigQueryDestination final : public Destination {
 public:
  BigQueryDestination(const std::string& project, const DestinationConfig& config)
      : storage_endpoint_(config.bigquery.storage_endpoint.empty()
                              ? "bigquerystorage.googleapis.com"
                              : config.bigquery.storage_endpoint),
        http_(config.timeout),
        credentials_(config.bigquery, http_),
        rest_(project, config, http_, credentials_),
        storage_(make_storage_client(storage_endpoint_, config.timeout)),
        appender_(*storage_, rest_, credentials_),
        catalog_(rest_),
        state_(config.state_database, rest_, appender_),
        announcements_(config.state_database, rest_, appender_),
        histories_(rest_, appender_, catalog_, announcements_) {}

  // Appends leave nothing to merge and are billed by the byte, so they can be frequent. A copy
  // changes a view, which a table may do only 1,500 times a day.
  [[nodiscard]] Traits traits() const override {
    return {.concurrent_writes = 16,
            .time_share = 12,
            .table_writes_per_second = 50,
            .between_rewrites = std::chrono::minutes(2),
            .lags_behind_ddl = true};
  }

  [[nodiscard]] std::string describe() const override { return "bigquery://" + rest_.project(); }

  void connect() override {
    try {
      rest_.query("SELECT 1", [](ResultRow&) {});
    } catch (const Error& error) {
      if (error.fault() != Fault::kRejected) throw;
      fail(Fault::kConfig, "{}; check the project and the location", error.what());
    }
    if (!storage_->reachable()) {
      fail(Fault::kTransient, "cannot reach BigQuery's Storage Write API at {}", storage_endpoint_);
    }
  }

  std::vector<StateEntry> read_state(const std::string& prefix) override {
    return state_.read(prefix);
  }

  void write_state(std::span<const StateEntry> entries) override { state_.write(entries); }

  TablePlan plan(const TableSpec& spec, std::span<const TableSpec> peers) override {
    check_spec(spec, peers);
    if (spec.history != 0) return {histories_.plan(spec), notices(spec)};
    const TableName view = view_name(spec.name);
    const Manifest before = catalog_.read(view);
    Manifest after = before;
    try {
      const TableName table = admit(after, spec, fresh_table_name(view));
      return {statements(rest_.project(), before, after, table), notices(spec)};
    } catch (const Error& error) {
      // It waits for a reload, which goes on only if walferry starts.
      if (error.fault() != Fault::kTransient) throw;
      return {.notices = {error.what()}};
    }
  }

  std::vector<std::string> gains(const TableSpec& spec) override { return retyped_columns(spec); }

  Created create(const TableSpec& spec, Version floor) override {
    check_spec(spec, {});
    if (spec.history != 0) {
      const Manifest stored = histories_.create(spec);
      return {required(target_in(stored, stored.live.table, spec), spec)};
    }
    const TableName view = view_name(spec.name);
    TableName table;
    const Manifest stored = catalog_.change(
        view, [&](Manifest& manifest) { table = admit(manifest, spec, fresh_table_name(view)); });
    // Only a load with no stored state has a floor. Any other must stay in its epoch, or it would
    // drop the changes that are waiting, and readers would miss those rows until it ends.
    const Member* member = stored.writer(table, spec);
    if (floor != Version{} && member != nullptr) allow_for_lost_notes(table, *member);
    return {.target = required(target_in(stored, table, spec), spec),
            .replaces = stored.live.table != table};
  }

  std::vector<Opened> open(std::span<const TableRef> tables) override {
    // The members of a unified table share one reading of it.
    std::map<std::string, std::vector<std::size_t>> by_id;
    for (std::size_t at = 0; at < tables.size(); ++at) by_id[tables[at].id].push_back(at);
    const std::vector<decltype(by_id)::value_type> groups(by_id.begin(), by_id.end());
    std::vector<Opened> opened(tables.size());
    in_parallel(groups.size(), [&](std::size_t group) {
      const std::vector<std::size_t>& members = groups[group].second;
      const TableName table = split_name(groups[group].first);
      try {
        const auto [manifest, sound] = manifest_of(table, tables[members.front()].spec);
        for (const std::size_t at : members) {
          opened[at] = {.target = target_in(manifest, table, tables[at].spec),
                        .intact = sound && is_evolved(manifest, table, tables[at].spec)};
        }
      } catch (const Error& error) {
        if (error.fault() == Fault::kTransient) throw;
        for (const std::size_t at : members) opened[at] = {.error = error};
      }
    });
    return opened;
  }

  // The manifest has the floor already.
  TargetPtr alter(const TableSpec& from, const TableSpec& to, const std::string& id,
                  Version /*floor*/) override {
    refuse_for_good([&] { check_spec(to, {}); });
    const TableName table = split_name(id);
    const TableName view = view_name(to.name);
    if (to.history != 0) {
      const std::optional<Manifest> stored = histories_.alter(from, to, table);
      return stored ? target_in(*stored, table, to) : nullptr;
    }
    if (from.record_source != to.record_source) return nullptr;
    if (from.name != to.name || catalog_.view_of(table) != view) {
      if (to.record_source || !catalog_.rename(table, from.name, to.name)) return nullptr;
    }
    bool evolved = false;
    const Manifest stored = catalog_.change(view, [&](Manifest& manifest) {
      refuse_for_good([&] { evolved = evolve(manifest, table, from, to); });
      if (evolved && from.max_staleness_seconds != to.max_staleness_seconds) {
        allow_staleness(manifest, table, to, std::time(nullptr));
      }
    });
    return evolved ? target_in(stored, table, to) : nullptr;
  }

  TargetPtr expose(const Target& target, Version floor) override {
    const TableTarget& own = TableTarget::of(target);
    if (own.spec().history != 0) {
      return required(target_in(catalog_.read(own.view()), own.table(), own.spec()), own.spec());
    }
    const Manifest stored = catalog_.change(own.view(), [&](Manifest& manifest) {
      expose_table(manifest, own.table(), own.spec(), floor, std::time(nullptr));
    });
    return required(target_in(stored, own.table(), own.spec()), own.spec());
  }

  void drop(const TableSpec& spec) override {
    catalog_.drop(view_name(spec.name), spec.owner);
    if (spec.history != 0) histories_.drop_companions(spec.name);
  }

  void write(std::span<Delivery> deliveries) override {
    if (deliveries.empty()) return;
    const TableName table = TableTarget::of(*deliveries.front().target).table();
    std::vector<Parcel> parcels;
    for (const Delivery& delivery : deliveries) {
      const TableTarget& target = TableTarget::of(*delivery.target);
      const Delivery* timed = target.format().history ? &delivery : nullptr;
      parcels.push_back({&target.spec(), &target.format(), delivery.rows, {}, timed, !delivery.live});
    }
    set_staleness_if_due(TableTarget::of(*deliveries.front().target));
    state_.note_newest(table, newest_unseen(deliveries));
    appender_.append(table, parcels);
    for (std::size_t index = 0; index < parcels.size(); ++index) {
      deliveries[index].alterations = std::move(parcels[index].alterations);
    }
  }

  void sweep(const Target& target, Version floor) override {
    if (target.spec().history != 0) return;
    MemberRows rows = rows_of(target);
    if (floor != Version{}) rows.erase(appender_, floor);
    rows.clear_retired_fields(appender_);
  }

  Version newest_version(const Target& target) override {
    return std::max(rows_of(target).newest_version(),
                    state_.newest_noted(TableTarget::of(target).table(),
                                        target.spec().record_source.value_or("")));
  }

  void join_view(const TableName& view, const std::string& hash_key,
                 const std::string& record_source, const Target& member) override {
    const TableSpec spec = with_text_keys(member.spec(), TableTarget::of(member).format());
    if (spec.history != 0) {
      return histories_.join(view, hash_key, record_source, spec, TableTarget::of(member).table());
    }
    catalog_.change(view_name(view), [&](Manifest& manifest) {
      join_union(manifest, view, hash_key, record_source, spec);
    });
  }

  bool has_text_typed_member(const TableName& unified) override {
    return !std::ranges::all_of(catalog_.read(view_name(unified)).live.members,
                                &Member::native_types);
  }

  // Rows go first: once the member is out of the manifest, nothing would remember them. No lock
  // covers this, so the member may have joined again by the time that any step arrives. It notices
  // that it is `leaving`, and reloads; and the rows of that load are above those that are deleted.
  void evict(const TableName& unified, const std::string& record_source) override {
    leave_history(unified, record_source);
    const TableName view = view_name(unified);
    Manifest before = catalog_.read(view);
    if (find_member(before.live.members, record_source) == nullptr) return;
    const auto keeps_table = [](const Manifest& manifest) {
      return manifest.kind == ViewKind::kUnified && manifest.live.members.size() > 1;
    };
    const auto is_leaving = [&](const Manifest& manifest) {
      const Member* member = find_member(manifest.live.members, record_source);
      return member != nullptr && member->leaving;
    };
    const bool erases = keeps_table(before);
    if (erases) {
      before = catalog_.change(view, [&](Manifest& manifest) {
        if (Member* member = find_member(manifest.live.members, record_source))
          member->leaving = true;
      });
      if (!is_leaving(before)) return;
      MemberRows rows(rest_, before.kind, before.live,
                      *find_member(before.live.members, record_source));
      const StateTable::Newest newest{record_source, rows.newest_version()};
      if (!is_leaving(catalog_.read(view))) return;
      state_.note_newest(before.live.table, {&newest, 1});
      rows.erase(appender_, {newest.version.commit, newest.version.change + 1});
    }
    catalog_.change(view, [&](Manifest& manifest) {
      if (keeps_table(manifest) && !erases) {
        fail(Fault::kTransient, "another source has just joined {}", unified.text());
      }
      if (!erases || is_leaving(manifest)) remove_member(manifest, record_source);
    });
  }

  // Any other column gets a new field, and the sweep clears the old one. A member that is alone
  // gets a new table.
  void withdraw(const TableSpec& spec, const std::vector<Column>& columns) override {
    if (std::ranges::none_of(columns, &Column::locates)) return;
    std::ignore = plan(spec, {});
    const Manifest manifest = catalog_.read(view_name(spec.name));
    const Member* member = find_member(manifest.live.members, spec.record_source.value_or(""));
    if (member == nullptr || manifest.live.members.size() == 1) return;
    MemberRows rows(rest_, manifest.kind, manifest.live, *member);
    const Version newest = rows.newest_version();
    rows.erase(appender_, {newest.commit, newest.change + 1});
  }

  std::vector<RowDigest> digest(const Target& target, const RowBatch& rows) override {
    RowEncoder encoder(target.spec(), TableTarget::of(target).format());
    std::vector<RowDigest> digests(rows.rows());
    for (std::size_t row = 0; row < rows.rows(); ++row) digests[row] = encoder.digest(rows, row);
    return digests;
  }

  void scan(const Target& target, const RowBatch* /*only*/, const RowVisitor& visit) override {
    shown_rows_of(target).scan(target.spec(), TableTarget::of(target).format(), visit);
  }

  std::uint64_t count_exact(const Target& target) override {
    return shown_rows_of(target).count_exact();
  }

  void read_latest(const Target& target, const RowBatch& keys, Version below,
                   const BatchVisitor& visit) override {
    const RowFormat& format = TableTarget::of(target).format();
    MemberRows rows = format.history
                          ? history_of(target).latest(below, keys_sql(target.spec(), format, keys))
                          : rows_of(target);
    rows.read_latest(target.spec(), format, keys, visit);
  }

  void read_all(const Target& target, Version floor, const BatchVisitor& visit) override {
    end_staleness(TableTarget::of(target));
    rows_of(target).read_all(target.spec(), TableTarget::of(target).format(), floor, visit);
  }

  // With max_staleness, a query could miss some of the rows.
  bool can_apply(const Target& target, const KeyBound& bound) override {
    const TableTarget& own = TableTarget::of(target);
    return !own.may_be_stale() && bound_sql(own.spec(), own.format(), bound);
  }

  void read_keys(const Target& target, std::span<const KeyBound> bounds, Version floor,
                 Version below, const BatchVisitor& visit) override {
    const RowFormat& format = TableTarget::of(target).format();
    MemberRows rows = format.history ? history_of(target).latest_with_keys() : rows_of(target);
    rows.read_keys(target.spec(), format, bounds, floor, below, visit);
  }

  std::vector<std::string> key_values(const Target& target, std::string_view stored_key) override {
    return split_key(stored_key, target.spec().key.size());
  }

  // A table under CDC has one version of a key, and takes no DML. All that can be done there is to
  // delete a row that the source no longer has.
  std::uint64_t erase(const Target& target, const Erasure& erasure) override {
    const TableTarget& own = TableTarget::of(target);
    if (own.format().history) return history_of(own).erase(own.spec(), own.format(), erasure);
    if (erasure.live) return 0;
    const std::uint64_t found =
        rows_of(own).erase_key(appender_, own.spec(), own.format(), erasure);
    if (own.may_be_stale()) delete_unseen(own, erasure);
    return found;
  }

  Sealed seal(const Target& target, const Seal& seal, SealProgress /*progress*/) override {
    store_marks(rest_, appender_, TableTarget::of(target).table(), seal);
    return {};
  }

  void announce(const Announcement& announcement) override {
    announcements_.write(announcement, state_.created_at());
  }

  void expire(const Target& target, std::uint64_t sealed, Moment kept_from) override {
    history_of(target).expire(sealed, kept_from);
  }

  void leave_history(const TableName& unified, const std::string& record_source) override {
    histories_.leave(unified, record_source);
  }

 private:
  // As Catalog::inspect, for the view that the table is behind. Empty if the table is gone.
  std::pair<Manifest, bool> manifest_of(const TableName& table, const TableSpec& spec) {
    const std::optional<TableName> view = catalog_.view_of(table);
    if (!view) return {};
    auto found = catalog_.inspect(*view);
    if (found.first.kind == ViewKind::kHistory && found.second) {
      found.second = !found.first.empty() && histories_.is_intact(found.first);
    }
    if (*view == view_name(spec.name)) return found;
    // A late request of an earlier rename may have pointed the table at a name that it has left.
    return {found.first.find(table) ? found.first : catalog_.read(view_name(spec.name)), false};
  }

  // No query shows the deletes that BigQuery remembers, and their note may have been lost with the
  // state table. So with no note, an earlier load's whole epoch counts as used, and the next load
  // outranks those deletes even if it comes from a server whose log is further back.
  void allow_for_lost_notes(const TableName& table, const Member& member) {
    const Version floor = member.floor.version;
    if (floor == Version{} || state_.newest_noted(table, member.record_source) != Version{}) return;
    constexpr Lsn kLastLsn = (Lsn{1} << Version::kEpochShift) - 1;
    const StateTable::Newest newest{member.record_source, Version::at(floor.epoch(), kLastLsn)};
    state_.note_newest(table, {&newest, 1});
  }

  void set_staleness_if_due(const TableTarget& target) {
    const std::int64_t now = std::time(nullptr);
    if (!target.staleness_due(now)) return;
    catalog_.change(target.view(), [&](Manifest& manifest) {
      allow_staleness(manifest, target.table(), target.spec(), now);
    });
    target.note_staleness_set();
  }

  // With max_staleness, a query can miss the row. This delete outranks all that is to be erased.
  void delete_unseen(const TableTarget& target, const Erasure& erasure) {
    const RowBatch& key = *erasure.key;
    const auto is_given = [&](std::size_t at) { return key.cell(0, at).has_value(); };
    if (erasure.below == Version{} || !std::ranges::all_of(target.spec().key, is_given)) return;
    const auto [commit, change] = erasure.below;
    RowBatch marker(key.width());
    marker.add_row(
        change == 0 ? Version{commit - 1, Version::kLowestChange - 1} : Version{commit, change - 1},
        true);
    for (std::size_t at = 0; at < key.width(); ++at) marker.add(key.cell(0, at));
    Delivery delivery{&target, &marker};
    write({&delivery, 1});
  }

  // Makes queries see every row that has been written. The next `expose` undoes that.
  void end_staleness(const TableTarget& target) {
    if (manifest_with(target).find(target.table())->max_staleness == 0) return;
    catalog_.change(target.view(), [&](Manifest& manifest) {
      if (manifest.live.table == target.table()) manifest.live.max_staleness = 0;
    });
  }

  Manifest manifest_with(const TableTarget& target) {
    Manifest manifest = catalog_.read(target.view());
    if (manifest.writer(target.table(), target.spec()) == nullptr) {
      fail_as_gone(target.spec().name.text(), target.table());
    }
    return manifest;
  }

  MemberRows rows_of(const Target& target) {
    const TableTarget& own = TableTarget::of(target);
    const Manifest manifest = manifest_with(own);
    return {rest_, manifest.kind, *manifest.find(own.table()),
            *manifest.writer(own.table(), own.spec())};
  }

  HistoryRows history_of(const Target& target) {
    return {rest_, appender_, manifest_with(TableTarget::of(target))};
  }

  MemberRows shown_rows_of(const Target& target) {
    return target.spec().history != 0 ? history_of(target).shown() : rows_of(target);
  }

  const std::string storage_endpoint_;
  HttpClient http_;
  Credentials credentials_;
  Rest rest_;
  std::unique_ptr<StorageClient> storage_;
  Appender appender_;
  Catalog catalog_;
  StateTable state_;
  Announcements announcements_;
  HistoryCatalog histories_;
};

}  // namespace

std::unique_ptr<Destination> make_destination(const DestinationConfig& config) {
  return std::make_unique<BigQueryDestination>(bigquery_project(config.url), config);
}

}  // namespace walferry::bigquery
