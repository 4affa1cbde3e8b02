#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "destination/key_list.h"
#include "model/row_batch.h"
#include "model/schema.h"
#include "model/version.h"

namespace walferry {

// Values of one column that the destination could not hold as they were.
struct Alteration {
  std::string column;
  std::string rule;  // What was done, as in "NaN stored as NULL".
  std::uint64_t count = 0;
  std::vector<std::string> keys;  // From describe_key, for the first few of them.
};

// Rows of a load that a target has encoded while they were in the processor's cache. That takes
// about half the memory of a RowBatch. They have one version, and none is a delete marker.
struct PackedRows {
  std::size_t rows = 0;
  // Each `pack` adds the same number of sections. What is in them is the target's business.
  ByteBuffer bytes;
  std::vector<std::size_t> section_ends;
  // For each column, how many elements its arrays have.
  std::vector<std::uint64_t> elements;
  Version version;
  std::vector<Alteration> alterations;

  // Keeps the memory.
  void clear() {
    ByteBuffer kept = std::move(bytes);
    kept.clear();
    *this = {.bytes = std::move(kept)};
  }
};

// A physical table made ready for the rows of one spec. Immutable: DDL yields a new one.
class Target {
 public:
  Target(TableSpec spec, std::string id) : spec_(std::move(spec)), id_(std::move(id)) {}
  virtual ~Target() = default;

  [[nodiscard]] const TableSpec& spec() const { return spec_; }
  // Identifies the physical table through renames and swaps. A table that is dropped and made
  // again has another. The members of a unified table share one.
  [[nodiscard]] const std::string& id() const { return id_; }
  // Whether the column's values may be given as RowBatch's numbers.
  [[nodiscard]] virtual bool takes_numbers(std::size_t /*column*/) const { return false; }
  // Whether it has a `pack`, which adds to `packed` and refuses the keys that a write would.
  [[nodiscard]] virtual bool packs() const { return false; }
  virtual void pack(const RowBatch& /*rows*/, PackedRows& /*packed*/) const {}
  // Whether `create` has just made the table, and knows that no row of the spec is anywhere.
  [[nodiscard]] virtual bool made_empty() const { return false; }
  // Whether `expose` got only part of the way, so that no row may be written before it is finished.
  [[nodiscard]] virtual bool half_exposed() const { return false; }

 private:
  TableSpec spec_;
  std::string id_;
};
using TargetPtr = std::shared_ptr<const Target>;

// Rows on their way to a target. Their columns are those of the target's spec, in order.
struct Delivery {
  const Target* target = nullptr;
  const RowBatch* rows = nullptr;
  std::vector<Alteration> alterations;  // Filled in by a write that succeeds.
  // One of the many batches of a large load. No key comes twice in it.
  bool bulk = false;
  // More rows, from a target with the same spec.
  const PackedRows* packed = nullptr;
};

// One piece of progress. Of the entries written under a key, the one with the highest revision
// counts, in whatever order they arrive. An empty value erases the key.
struct StateEntry {
  std::string key;
  std::string value;
  std::uint64_t revision = 0;
};

struct TablePlan {
  std::vector<std::string> statements;  // What `create` would issue now.
  std::vector<std::string> notices;     // Columns that can lose values, names that change.
};

// Hashes of a row's stored form: of its key, and of all its values.
struct RowDigest {
  std::uint64_t key = 0;
  std::uint64_t row = 0;
};

// Gets some stored rows' digests, and their keys in a form of the destination's own.
using RowVisitor = std::function<void(std::span<const RowDigest>, const KeyList&)>;

// Where rows go. Every method is thread-safe, blocks for a bounded time, throws Error, and can be
// called again after a failure or a crash at any point inside it. The caller retries; it does not
// run `alter` or `expose` while it writes to the same target, but other members of a unified table
// go on, in this process and in others.
class Destination {
 public:
  struct Traits {
    // How many writes are worth having in flight.
    std::size_t concurrent_writes = 1;
    // The default pace of small writes, over all tables together.
    double writes_per_second = 1;
  };

  virtual ~Destination() = default;

  [[nodiscard]] virtual Traits traits() const = 0;
  // The address, without secrets.
  [[nodiscard]] virtual std::string describe() const = 0;
  // Checks the address, the credentials and the server's version. Changes nothing.
  virtual void connect() = 0;

  // The newest entry of each key that starts with `prefix`, erased ones too. Changes nothing.
  [[nodiscard]] virtual std::vector<StateEntry> read_state(const std::string& prefix) = 0;
  // Durable on return. If it fails, what was stored is a leading part of `entries`.
  virtual void write_state(std::span<const StateEntry> entries) = 0;

  // Changes nothing. Throws kConfig where `create` would refuse: the name is taken by a table
  // that is not ours, a type override is unusable, or the spec conflicts with one of `peers`
  // (the other members of its unified table) or with the members that are there already.
  [[nodiscard]] virtual TablePlan plan(const TableSpec& spec, std::span<const TableSpec> peers) = 0;
  // Readies a table for a load. If there is none, makes it and its view. If ours fits the spec,
  // that is the one; a unified table is widened until it does. Otherwise makes a fresh table that
  // readers do not see until `expose`, and discards any earlier such table. A table that is
  // `made_empty` is exposed at `floor` already. `floor` is zero except for a load of a table with
  // no stored state.
  [[nodiscard]] virtual TargetPtr create(const TableSpec& spec, Version floor) = 0;
  // Finds again what `create`, `alter` or `expose` returned; null if that table is gone.
  [[nodiscard]] virtual TargetPtr open(const TableSpec& spec, const std::string& id) = 0;
  // Takes table `id` and its view from one spec to the next, keeping the rows. Columns correspond
  // by id, and may be added (old rows read as the backfill), dropped, renamed or made nullable;
  // the table's name may change. No new column name is among the old ones. Null means that only
  // a reload can do it. With equal specs, it puts right what has been done to the table or its view
  // since, and null means that values were lost.
  [[nodiscard]] virtual TargetPtr alter(const TableSpec& from, const TableSpec& to,
                                        const std::string& id, Version floor) = 0;
  // Makes `target` the table that readers see, with its own rows below `floor` hidden.
  [[nodiscard]] virtual TargetPtr expose(const Target& target, Version floor) = 0;

  // Durable on return. The targets share one id, and their rows should share one request. Writes
  // commute: any may be repeated, delayed or reordered. A key that cannot be stored exactly is
  // kRejected, with the key and the reason.
  virtual void write(std::span<Delivery> deliveries) = 0;

  // For a spec with `fresh`: makes rows visible that a `write` will bring later. Nothing is
  // durable, and these commute with each other and with writes.
  virtual void show(std::span<Delivery> /*deliveries*/) {}
  // Forgets the target's shown rows from `from` up to `below`, which have been written.
  virtual void trim(const Target& /*target*/, Version /*from*/, Version /*below*/) {}

  // Removes the target's rows below `floor`, which `expose` has hidden, and the values of
  // columns that `alter` could only hide.
  virtual void sweep(const Target& target, Version floor) = 0;
  // Removes the target's delete markers below `horizon` that were written at least `age` ago,
  // along with the rows that they hide.
  virtual void purge(const Target& target, Version horizon, std::chrono::seconds age) = 0;
  // The highest version among the target's own rows and markers. May read the whole table.
  [[nodiscard]] virtual Version newest_version(const Target& target) = 0;
  // The most active parts in one partition of any table of ours; 0 where there is no such thing.
  [[nodiscard]] virtual std::size_t active_parts() = 0;

  // Makes the current rows of `member` part of the union view `view`, under `record_source`, or
  // brings the view up to date with them. Other members stay.
  virtual void join_view(const TableName& view, const std::string& hash_key,
                         const std::string& record_source, const Target& member) = 0;
  // Takes one member, and its rows, out of a unified table or union view. Does nothing if it is
  // not in there.
  virtual void evict(const TableName& unified, const std::string& record_source) = 0;

  // What `scan` would give for each of these rows once they were stored. Does no I/O.
  [[nodiscard]] virtual std::vector<RowDigest> digest(const Target& target,
                                                      const RowBatch& rows) = 0;
  // Reads the values of the target's own rows as readers see them, in bounded memory. With `only`,
  // it may leave out the rows whose keys are not those of a row in there.
  virtual void scan(const Target& target, const RowBatch* only, const RowVisitor& visit) = 0;
  // Gives `visit`, one at a time, the latest stored version of the target's rows with the keys of
  // `keys`, unless that is a delete marker. It may give other rows too. Writing their values again
  // stores what is there.
  virtual void read_latest(const Target& target, const RowBatch& keys,
                           const std::function<void(const RowBatch&)>& visit) = 0;
  // The values of a key that `scan` gave, as PostgreSQL input text. Does no I/O.
  [[nodiscard]] virtual std::vector<std::string> key_values(const Target& target,
                                                            std::string_view stored_key) = 0;
};

}  // namespace walferry
