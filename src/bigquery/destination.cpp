#include "bigquery/destination.h"

#include <algorithm>

#include "base/error.h"
#include "bigquery/bill.h"
#include "bigquery/client/api.h"
#include "bigquery/sweeper.h"
#include "bigquery/table_ddl.h"
#include "bigquery/table_rows.h"
#include "config/url.h"

namespace walferry::bigquery {
namespace {

// Where there is no one table to blame, a spent quota is waited out like an outage.
template <typename Query>
auto for_no_table(const Query& query) {
  try {
    return query();
  } catch (const Error& error) {
    if (!error.is_spent_quota()) throw;
    throw Error(Fault::kTransient, error.what());
  }
}

// Puts the parts together, and passes each call to the one whose job it is.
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
        histories_(rest_, appender_, catalog_, announcements_),
        rows_(rest_, appender_, catalog_, state_),
        sweeper_(rest_, appender_, catalog_, state_, rows_),
        ddl_(rest_, catalog_, histories_, state_, sweeper_) {}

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
      for_no_table([&] { rest_.jobs().query("connect", "SELECT 1", [](ResultRow&) {}); });
    } catch (const Error& error) {
      if (error.fault() != Fault::kRejected) throw;
      fail(Fault::kConfig, "{}; check the project and the location", error.what());
    }
    if (!storage_->reachable()) {
      fail(Fault::kTransient, "cannot reach BigQuery's Storage Write API at {}", storage_endpoint_);
    }
  }

  std::vector<StateEntry> read_state(const std::string& prefix) override {
    return for_no_table([&] { return state_.read(prefix); });
  }

  void write_state(std::span<const StateEntry> entries) override { state_.write(entries); }

  [[nodiscard]] bool bills_queries() const override { return true; }

  [[nodiscard]] TableBill estimate_bill(const TableSpec& spec,
                                        const TableUsage& usage) const override {
    return daily_bill(spec, usage);
  }

  void abandon() override { rest_.jobs().cancel_all(); }

  TablePlan plan(const TableSpec& spec, std::span<const TableSpec> peers) override {
    return ddl_.plan(spec, peers);
  }

  std::vector<std::string> gains(const TableSpec& spec) override { return retyped_columns(spec); }

  Created create(const TableSpec& spec, Version floor) override {
    return ddl_.create(nullptr, spec, floor);
  }

  Created create_after(const TableRef& former, const TableSpec& spec, Version floor) override {
    return ddl_.create(&former, spec, floor);
  }

  std::vector<Opened> open(std::span<const TableRef> tables) override { return ddl_.open(tables); }

  // The manifest has the floor already.
  TargetPtr alter(const TableSpec& from, const TableSpec& to, const std::string& id,
                  Version /*floor*/) override {
    return ddl_.alter(from, to, id);
  }

  TargetPtr expose(const Target& target, Version floor) override {
    return ddl_.expose(TableTarget::of(target), floor);
  }

  void drop(const TableSpec& spec) override {
    catalog_.drop(view_name(spec.name), spec.owner);
    if (spec.history != 0) histories_.drop_companions(spec.name);
  }

  void write(std::span<Delivery> deliveries) override { rows_.write(deliveries); }

  // The manifest has the floor.
  void sweep(const Target& target, Version /*floor*/) override {
    if (target.spec().history == 0) sweeper_.sweep(TableTarget::of(target));
  }

  Version newest_version(const Target& target) override {
    return rows_.newest_version(TableTarget::of(target));
  }

  void join_view(const TableName& view, const std::string& hash_key,
                 const std::string& record_source, const Target& member) override {
    ddl_.join_view(view, hash_key, record_source, TableTarget::of(member));
  }

  bool has_text_typed_member(const TableName& unified) override {
    return !std::ranges::all_of(catalog_.read(view_name(unified)).live.members,
                                &Member::native_types);
  }

  void evict(const TableName& unified, const std::string& record_source) override {
    leave_history(unified, record_source);
    sweeper_.evict(unified, record_source);
  }

  // Any other column gets a new field, and the sweep clears the old one. A member that is alone
  // gets a new table.
  void withdraw(const TableSpec& spec, const std::vector<Column>& columns) override {
    if (std::ranges::none_of(columns, &Column::locates)) return;
    std::ignore = plan(spec, {});
    sweeper_.empty(spec);
  }

  std::vector<RowDigest> digest(const Target& target, const RowBatch& rows) override {
    RowEncoder encoder(target.spec(), TableTarget::of(target).format());
    std::vector<RowDigest> digests(rows.rows());
    for (std::size_t row = 0; row < rows.rows(); ++row) digests[row] = encoder.digest(rows, row);
    return digests;
  }

  void scan(const Target& target, const RowBatch* only, const RowVisitor& visit) override {
    const TableTarget& own = TableTarget::of(target);
    rows_.shown_rows_of(own).scan(own.spec(), own.format(), only, visit);
  }

  std::uint64_t count_exact(const Target& target) override {
    return rows_.shown_rows_of(TableTarget::of(target)).count_exact();
  }

  void read_latest(const Target& target, const RowBatch& keys, Version below,
                   const BatchVisitor& visit) override {
    const TableTarget& own = TableTarget::of(target);
    const RowFormat& format = own.format();
    MemberRows rows = format.history ? rows_.history_of(own, Reads::kValues)
                                           .latest(below, keys_sql(own.spec(), format, keys))
                                     : rows_.rows_of(own, Reads::kValues, Misses::kNone);
    rows.read_latest(own.spec(), format, keys, visit);
  }

  void read_all(const Target& target, Version floor, const BatchVisitor& visit) override {
    const TableTarget& own = TableTarget::of(target);
    rows_.rows_of(own, Reads::kValues, Misses::kNone)
        .read_all(own.spec(), own.format(), floor, visit);
  }

  // With max_staleness, a query could miss some of the rows.
  bool can_apply(const Target& target, const KeyBound& bound) override {
    const TableTarget& own = TableTarget::of(target);
    return !own.may_be_stale() && bound_sql(own.spec(), own.format(), bound);
  }

  void read_keys(const Target& target, std::span<const KeyBound> bounds, Version floor,
                 Version below, const BatchVisitor& visit) override {
    const TableTarget& own = TableTarget::of(target);
    MemberRows rows = own.format().history ? rows_.history_of(own, Reads::kKeys).latest_with_keys()
                                           : rows_.rows_of(own, Reads::kKeys, Misses::kRecent);
    rows.read_keys(own.spec(), own.format(), bounds, floor, below, visit);
  }

  std::vector<std::string> key_values(const Target& target, std::string_view stored_key) override {
    return split_key(stored_key, target.spec().key.size());
  }

  std::uint64_t erase(const Target& target, const Erasure& erasure) override {
    return rows_.erase(TableTarget::of(target), erasure);
  }

  Sealed seal(const Target& target, const Seal& seal, SealProgress /*progress*/) override {
    store_marks(rest_, appender_, TableTarget::of(target).table(), seal);
    return {};
  }

  void announce(const Announcement& announcement) override {
    announcements_.write(announcement, state_.created_at());
  }

  void expire(const Target& target, std::uint64_t sealed, Moment kept_from) override {
    rows_.history_of(TableTarget::of(target), Reads::kKeys).expire(sealed, kept_from);
  }

  void leave_history(const TableName& unified, const std::string& record_source) override {
    histories_.leave(unified, record_source);
  }

 private:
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
  TableRows rows_;
  Sweeper sweeper_;
  TableDdl ddl_;
};

}  // namespace

std::unique_ptr<Destination> make_destination(const DestinationConfig& config) {
  return std::make_unique<BigQueryDestination>(bigquery_project(config.url), config);
}

}  // namespace walferry::bigquery
