#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_buffer.h"
#include "base/error.h"
#include "destination/bill.h"
#include "destination/history_store.h"
#include "destination/pipe_tables.h"
#include "destination/target.h"

// Where rows go, as one interface for each kind of caller. Every method is thread-safe, blocks for
// a bounded time, throws Error, and can be called again after a failure or a crash at any point
// inside it. The caller retries.
namespace walferry {

// One piece of progress. Of the entries written under a key, the one with the highest revision
// counts, in whatever order they arrive. An empty value erases the key.
struct StateEntry {
  std::string key;
  std::string value;
  std::uint64_t revision = 0;
};

class StateStorage {
 public:
  virtual ~StateStorage() = default;
  // The newest entry of each key that starts with `prefix`, erased ones too. Changes nothing.
  [[nodiscard]] virtual std::vector<StateEntry> read_state(const std::string& prefix) = 0;
  // Durable on return. If it fails, what was stored is a leading part of `entries`.
  virtual void write_state(std::span<const StateEntry> entries) = 0;
  // Whether each query costs money, as a `read_state` does.
  [[nodiscard]] virtual bool bills_queries() const { return false; }
};

struct TablePlan {
  std::vector<std::string> statements;  // What `create` would issue now.
  std::vector<std::string> notices;     // Only what a person should act on.
};

// A table that a configuration calls for, and the union views that read it.
struct Demand {
  TableSpec spec;
  std::vector<TableName> views;
};

struct Created {
  TargetPtr target;
  // The table is new, no row of the spec is anywhere, and its view has the floor already.
  bool empty = false;
  // Readers keep another table until this one is exposed.
  bool replaces = false;
};

// A table as walferry has left it.
struct TableRef {
  TableSpec spec;
  std::string id;
  Version floor;
};

struct Opened {
  // Null if the table is gone, or if there is an error that concerns this table alone.
  TargetPtr target;
  std::optional<Error> error;
  // `expose` got only part of the way, so no row may be written before it is finished.
  bool half_exposed = false;
  // Its columns and views were seen to be right, so an `alter` to the same spec would do nothing.
  bool intact = false;
};

// The DDL. The caller makes one of these calls at a time for a table, and writes no rows to it
// during a change of spec or an `expose`. Other members of a unified table go on meanwhile, in this
// process and in others.
class TableCatalog {
 public:
  virtual ~TableCatalog() = default;
  // Changes nothing. Throws kConfig where `create` would refuse: the name is taken by a table
  // that is not ours, a type override is unusable, or the spec conflicts with one of `peers`
  // (the other members of its unified table) or with the members that are there already.
  [[nodiscard]] virtual TablePlan plan(const TableSpec& spec, std::span<const TableSpec> peers) = 0;
  // Changes nothing. Throws kConfig if the destination's limits leave no room for all of these
  // together. Those that it has already take no more.
  virtual void require_room(std::span<const Demand> /*demands*/) {}
  // For a spec with native types, the names of the columns that its `text_typed` form stores in
  // another way, or whose values that can lose. Does no I/O.
  [[nodiscard]] virtual std::vector<std::string> gains(const TableSpec& /*spec*/) { return {}; }
  // Readies a table for a load. If there is none, makes it and its view. If ours fits the spec, or
  // can be widened until it does, that is the one. Otherwise makes a staging table that readers do
  // not see until `expose`, and discards any earlier one. `floor` is zero except for a load of a
  // table with no stored state.
  [[nodiscard]] virtual Created create(const TableSpec& spec, Version floor) = 0;
  // The same for rows that `former` has had. Where access rules belong to a physical table, a new
  // one gets those of `former`.
  [[nodiscard]] virtual Created create_after(const TableRef& /*former*/, const TableSpec& spec,
                                             Version floor) {
    return create(spec, floor);
  }
  // Finds again what `create`, `alter` or `expose` returned, with one result for each table.
  // Changes nothing, and asks about them all at once.
  [[nodiscard]] virtual std::vector<Opened> open(std::span<const TableRef> tables) = 0;
  // Takes table `id`, which may be a staging table, and its view from one spec to the next, keeping
  // the rows. Columns correspond by id, and may be added (old rows read as the backfill), dropped,
  // renamed, widened, made nullable or given more labels; the table's name may change. No new
  // column name is among the old ones, and kExactColumn follows the names. With equal specs, it
  // puts right what has been done to the table or its view since.
  // Null, or an Error that is final, means that only a reload can do it.
  [[nodiscard]] virtual TargetPtr alter(const TableSpec& from, const TableSpec& to,
                                        const std::string& id, Version floor) = 0;
  // Makes `target` the table that readers see, with its own rows below `floor` hidden.
  [[nodiscard]] virtual TargetPtr expose(const Target& target, Version floor) = 0;
  // Removes the table of the spec's name and owner for good, with its views and what is staged for
  // it. Anything else of that name stays. Not for a unified table; see FanIn::evict.
  virtual void drop(const TableSpec& spec) = 0;

  // As `open`, but throws the table's own error.
  [[nodiscard]] Opened open_one(const TableRef& table) {
    Opened opened = std::move(open({&table, 1}).front());
    if (opened.error) throw Error(*opened.error);
    return opened;
  }
};

class RowWriter {
 public:
  virtual ~RowWriter() = default;
  // Durable on return. The targets share one id, and their rows should share one request. Writes
  // commute: any may be repeated, delayed or reordered. A target still takes rows after an `alter`
  // that has only added columns, unless it gave a unified table's member a backfill or added an
  // array, vector or hstore with native types. For a key that cannot be stored exactly, the Error
  // is final, and has the key and the reason.
  virtual void write(std::span<Delivery> deliveries) = 0;
  // Removes the target's rows below `floor`, which `expose` has hidden, and the values of
  // columns that `alter` could only hide.
  virtual void sweep(const Target& target, Version floor) = 0;
  // Removes the target's delete markers below `horizon` that were written at least `age` ago,
  // along with the rows that they hide. A destination that keeps no markers has nothing to do.
  virtual void purge(const Target& /*target*/, Version /*horizon*/, std::chrono::seconds /*age*/) {}
  // By target id, the most active parts in one partition of that table. It includes the tables of
  // other configurations, and is empty where there are no parts.
  [[nodiscard]] virtual std::map<std::string, std::size_t> active_parts() { return {}; }
};

// For specs with `fresh`, which a destination without an overlay never gets.
class Overlay {
 public:
  virtual ~Overlay() = default;
  // Makes rows visible that a `write` will bring later. Nothing is durable, and these commute with
  // each other and with writes.
  virtual void write_overlay(std::span<Delivery> /*deliveries*/) {}
  // Forgets the overlay's rows from `from` up to `below`, which have been written.
  virtual void trim(const Target& /*target*/, Version /*from*/, Version /*below*/) {}
};

// Hashes of a row's stored form: of its key, and of all its values.
struct RowDigest {
  std::uint64_t key = 0;
  std::uint64_t row = 0;
};

// The keys of some rows, side by side. It holds less than 4 GiB.
class KeyList {
 public:
  // Lengthens the key that the next `add` ends.
  void add_part(std::string_view part) { bytes_.append(part); }
  void add(std::string_view key) {
    bytes_.append(key);
    ends_.push_back(static_cast<std::uint32_t>(bytes_.size()));
  }
  // Adds as many keys of `width` bytes as `keys` has.
  void add_each(std::string_view keys, std::size_t width) {
    std::size_t end = bytes_.size();
    bytes_.append(keys);
    ends_.resize(ends_.size() + (keys.size() / width));
    for (std::uint32_t& slot : std::span(ends_).last(keys.size() / width)) {
      slot = static_cast<std::uint32_t>(end += width);
    }
  }
  // Keeps the memory.
  void clear() {
    bytes_.clear();
    ends_.clear();
  }

  [[nodiscard]] std::string_view at(std::size_t row) const {
    const std::size_t start = row == 0 ? 0 : ends_[row - 1];
    return {bytes_.data() + start, ends_[row] - start};
  }
  [[nodiscard]] std::string_view bytes() const { return bytes_.view(); }
  [[nodiscard]] std::span<const std::uint32_t> ends() const { return ends_; }

 private:
  ByteBuffer bytes_;
  std::vector<std::uint32_t> ends_;
};

// Gets some stored rows' digests, and their keys in a form of the destination's own.
using RowVisitor = std::function<void(std::span<const RowDigest>, const KeyList&)>;
using BatchVisitor = std::function<void(const RowBatch&)>;

// A target's own rows: in a unified table, those of its member. All reads take bounded memory.
class RowReader {
 public:
  virtual ~RowReader() = default;
  // The highest version among the rows and delete markers. May read the whole table.
  [[nodiscard]] virtual Version newest_version(const Target& target) = 0;
  // What `scan` would give for each of these rows once they were stored. Does no I/O.
  [[nodiscard]] virtual std::vector<RowDigest> digest(const Target& target,
                                                      const RowBatch& rows) = 0;
  // Reads the rows' values as readers see them. With `only`, it may leave out the rows whose keys
  // are not those of a row in there.
  virtual void scan(const Target& target, const RowBatch* only, const RowVisitor& visit) = 0;
  // How many values the rows that readers see have in kExactColumn. Digests take those in too.
  [[nodiscard]] virtual std::uint64_t count_exact(const Target& /*target*/) { return 0; }
  // The values of a key that `scan` gave, as PostgreSQL input text. Does no I/O.
  [[nodiscard]] virtual std::vector<std::string> key_values(const Target& target,
                                                            std::string_view stored_key) = 0;
  // Gives `visit`, one at a time, the latest stored version of the rows with the keys of `keys`,
  // unless that is a delete marker. It may give other rows too. Writing their values again stores
  // what is there. In a history, it is the latest version under `below`, sealed or not.
  virtual void read_latest(const Target& target, const RowBatch& keys, Version below,
                           const BatchVisitor& visit) = 0;
  // The same for all live rows whose latest version is at `floor` or above. Not for a history.
  // `visit` may write to another target.
  virtual void read_all(const Target& target, Version floor, const BatchVisitor& visit) = 0;
  // Whether `read_keys` picks just the rows that the source would pick by this bound. That takes a
  // stored type that compares as the source's does, and holds the bound's values. Does no I/O.
  [[nodiscard]] virtual bool can_apply(const Target& target, const KeyBound& bound) = 0;
  // Gives `visit`, one at a time, the live rows within all of `bounds` whose latest version is from
  // `floor` up to `below`. They have values only in the columns that locate a row, as delete
  // markers do. `visit` may write to the target.
  virtual void read_keys(const Target& target, std::span<const KeyBound> bounds, Version floor,
                         Version below, const BatchVisitor& visit) = 0;
};

// One key, whose traces are to leave the destination's disks.
struct Erasure {
  // One row, with values only in the columns of the key.
  const RowBatch* key = nullptr;
  // No lower version can be written again. In a history, all lower ones are sealed.
  Version below;
  // The source has a row with that key, so the version that is the latest under `below` stays.
  bool live = false;
};

class RowEraser {
 public:
  virtual ~RowEraser() = default;

  // Removes the key's versions and delete markers under `below`, whatever their place in the sort
  // order, and gives how many it found. No hidden version comes back to readers meanwhile. It
  // returns once they are gone, however long that takes.
  virtual std::uint64_t erase(const Target& target, const Erasure& erasure) = 0;
};

// Unified tables and union views.
class FanIn {
 public:
  virtual ~FanIn() = default;
  // Makes the current rows of `member` part of the union view `view`, under `record_source`, or
  // brings the view up to date with them. Other members stay.
  virtual void join_view(const TableName& view, const std::string& hash_key,
                         const std::string& record_source, const Target& member) = 0;
  // Whether some member of this unified table or union view is `text_typed`. A table that is copied
  // for the first time then gets that typing too, so that it fits in.
  [[nodiscard]] virtual bool has_text_typed_member(const TableName& /*unified*/) { return false; }
  // Takes one member, and its rows, out of a unified table or union view. Does nothing if it is
  // not in there.
  virtual void evict(const TableName& unified, const std::string& record_source) = 0;
  // Before `create`, for a member that keeps rows and so gets no floor. Sees to it that what it has
  // stored in these columns goes, and its rows too if one of them locates a row. A stash has all
  // that is to come back. It does nothing where `create` will refuse the spec's key.
  virtual void withdraw(const TableSpec& /*spec*/, const std::vector<Column>& /*columns*/) {}
};

class Destination : public StateStorage,
                    public TableCatalog,
                    public RowWriter,
                    public Overlay,
                    public RowReader,
                    public RowEraser,
                    public HistoryStore,
                    public FanIn {
 public:
  struct Traits {
    // How many writes are worth having in flight.
    std::size_t concurrent_writes = 1;
    // By default, how many small writes may be in flight on average, over all tables together; and
    // how many a second one table may have.
    double time_share = 1;
    double table_writes_per_second = 1;
    // In the long run, the least time between two copies of a table that is copied again, or two
    // searches for a multiset's cancelled rows.
    std::chrono::seconds between_rewrites{1};
    // Whether a write can be premature; see Error.
    bool lags_behind_ddl = false;
  };

  [[nodiscard]] virtual Traits traits() const = 0;
  // The address, without secrets.
  [[nodiscard]] virtual std::string describe() const = 0;
  // Checks the address, the credentials and the server's version. Changes nothing.
  virtual void connect() = 0;
  // For one that `bills_queries`. Does no I/O.
  [[nodiscard]] virtual TableBill estimate_bill(const TableSpec& /*spec*/,
                                                const TableUsage& /*usage*/) const {
    return {};
  }
  // Stops the long statements that would outlive this process. Their callers fail.
  virtual void abandon() {}
  // Null where no pipe can be adopted. It must not outlive this.
  [[nodiscard]] virtual std::unique_ptr<PipeTables> pipe_tables() { return nullptr; }
};

}  // namespace walferry
