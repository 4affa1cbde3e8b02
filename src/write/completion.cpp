
#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "base/error.h"
#include "model/values.h"
#include "postgres/catalog/server.h"
#include "postgres/table/lookup.h"
#include "write/write_request.h"

namespace walferry {
namespace {

// One row of a batch in the target's shape.
struct RowRef {
  const RowBatch* batch = nullptr;
  std::size_t row = 0;
  // The same rows with nothing hashed.
  const RowBatch* plain = nullptr;

  [[nodiscard]] RowRef at_source() const { return {plain, row, plain}; }
  [[nodiscard]] Cell cell(std::size_t column) const { return batch->cell(row, column); }
  [[nodiscard]] Version version() const { return batch->version(row); }
  [[nodiscard]] bool deleted() const { return batch->deleted(row); }
};

// One of a row's changes, and the way back through those before it, whatever their keys.
struct EarlierChange {
  RowRef change;
  const EarlierChange* before = nullptr;
};

// A change that cannot be written as it came.
struct PendingRow {
  RowRef change;

  // For each column that the stream left out, the earlier change that has its value, if any.
  std::map<std::size_t, std::optional<RowRef>> left_out;
  // The earliest of these changes to the same row, through any change of key. The copy has the
  // row's previous version under this one's key. None for a row that is new to the copy.
  std::optional<RowRef> first_change;
  // An earlier try may have stored one of these, in place of that previous version.
  const EarlierChange* earlier = nullptr;
  // Whether the copy's previous version is deleted along with these changes.
  bool moved = false;

  [[nodiscard]] bool needs_completion() const { return !change.deleted() && !left_out.empty(); }
  [[nodiscard]] bool lacks_values() const {
    return std::ranges::any_of(left_out, [](const auto& column) { return !column.second; });
  }
};

// A table may have been loaded again for the very reason that its values changed unseen. So no
// value is passed on across a load.
bool spans_load(Version earlier, Version later, Lsn loaded_at) {
  return earlier.commit_lsn() < loaded_at && later.commit_lsn() >= loaded_at;
}

// Follows each row through a run of chunks, and divides them into the rows that can be written and
// those that cannot yet. Of the latter only a key's last change is kept, except in a history.
// No I/O.
class PendingRows {
 public:
  // The chunks must outlive this.
  PendingRows(std::span<const Chunk> chunks, const TableSpec& spec, const HashedColumns& hashed,
              Lsn loaded_at)
      : spec_(spec), hashed_(hashed), loaded_at_(loaded_at), complete_(spec.columns.size()) {
    for (const Chunk& chunk : chunks) add(chunk);
    for (auto& [key, row] : latest_) {
      if (row.needs_completion()) pending_.push_back(std::move(row));
    }
    latest_.clear();
  }

  [[nodiscard]] const std::vector<PendingRow>& pending() const { return pending_; }
  // With every delete marker.
  [[nodiscard]] RowBatch take_complete() { return std::move(complete_); }

 private:
  void add(const Chunk& chunk) {
    const auto reshaped = [&](const HashedColumns& hashed) -> const RowBatch& {
      if (has_columns_of(chunk, spec_) && hashed.empty()) return chunk.rows;
      return reshaped_.emplace_back(reshape(chunk.rows, *chunk.columns, spec_, hashed));
    };
    const RowBatch& plain = reshaped({});
    const RowBatch& rows = hashed_.empty() ? plain : reshaped(hashed_);
    auto unknown = chunk.unknown.begin();
    for (std::size_t at = 0; at < rows.rows(); ++at) {
      PendingRow row{{&rows, at, &plain}};
      for (; unknown != chunk.unknown.end() && unknown->row == at; ++unknown) {
        const auto column =
            std::ranges::find(spec_.columns, (*chunk.columns)[unknown->column], &Column::id);
        if (column != spec_.columns.end()) row.left_out[column - spec_.columns.begin()];
      }
      // A change of key is a marker for the old key, one below the row's own version.
      const Version version = rows.version(at);
      add(std::move(row), at > 0 && rows.deleted(at - 1) &&
                              rows.version(at - 1) == Version{version.commit, version.change - 1});
    }
  }

  void add(PendingRow row, bool after_own_marker) {
    std::string scratch;
    const auto [latest, is_new] = latest_.try_emplace(
        std::string(join_key(spec_, *row.change.batch, row.change.row, scratch)));
    if (row.change.deleted()) {
      replaced_is_stored_ = is_new;
      replaced_ = is_new ? row : latest->second;
    } else if (!row.left_out.empty()) {
      row.moved = after_own_marker;
      if (after_own_marker ? replaced_is_stored_ : is_new) {
        row.first_change = after_own_marker ? replaced_.change : row.change;
      } else {
        inherit(row, after_own_marker ? replaced_ : latest->second);
      }
    }

    if (!row.needs_completion()) {
      complete_.add_row(row.change.version(), row.change.deleted());
      for (std::size_t at = 0; at < complete_.width(); ++at) complete_.add(row.change.cell(at));
    }
    if (spec_.history != 0 && !is_new && latest->second.needs_completion()) {
      pending_.push_back(std::move(latest->second));
    }
    latest->second = std::move(row);
  }

  void inherit(PendingRow& row, const PendingRow& previous) {
    // After a marker, the row has come back through a row filter and may have changed outside it.
    if (previous.change.deleted() ||
        spans_load(previous.change.version(), row.change.version(), loaded_at_)) {
      return;
    }
    row.first_change = previous.first_change;
    row.earlier = &earlier_.emplace_back(EarlierChange{previous.change, previous.earlier});
    row.moved = row.moved || previous.moved;
    for (auto& [column, origin] : row.left_out) {
      const auto earlier = previous.left_out.find(column);
      origin = earlier == previous.left_out.end() ? previous.change : earlier->second;
    }
  }

  const TableSpec& spec_;
  const HashedColumns& hashed_;
  const Lsn loaded_at_;
  std::deque<RowBatch> reshaped_;
  std::deque<EarlierChange> earlier_;
  std::map<std::string, PendingRow, std::less<>> latest_;
  // What the last delete marker has replaced, or the marker itself if that is in the copy.
  PendingRow replaced_;
  bool replaced_is_stored_ = false;
  std::vector<PendingRow> pending_;
  RowBatch complete_;
};

constexpr std::size_t kCompletedBytes = std::size_t{8} << 20;
constexpr std::size_t kKeysPerCopyRead = 500;
using Rows = std::vector<const PendingRow*>;

class Completion {
 public:
  Completion(TableChannel& channel, const Target& target, Destination& destination,
             const std::function<void(RowBatch)>& out)
      : channel_(channel), target_(target), destination_(destination), out_(out) {}

  // `first` is the lowest version among the changes.
  void run(const std::vector<PendingRow>& pending, std::span<const postgres::Xid> xids,
           Version first) {
    Rows lacking;
    for (const PendingRow& row : pending) {
      if (row.lacks_values()) {
        lacking.push_back(&row);
      } else {
        add(row, {});
      }
    }
    if (channel_.history) lacking = read_previous(lacking, first);
    // By the table that holds them, where that is known.
    std::map<postgres::Oid, Rows> to_read;
    for (const PendingRow* row : lacking) to_read[leaf_of(*row)].push_back(row);
    if (!to_read.empty()) await_visibility(xids);
    Rows gone;
    for (auto& [leaf, rows] : to_read) {
      std::ranges::copy_if(read_source(leaf, rows), std::back_inserter(gone),
                           [&](const PendingRow* row) { return must_survive(*row); });
    }
    read_copy(gone);
    send();
  }

 private:
  [[nodiscard]] postgres::Oid leaf_of(const PendingRow& row) const {
    if (!spec_.has_child_column()) return channel_.partitioned ? 0 : channel_.table;
    return values::parse_number<postgres::Oid>(row.change.cell(0).value_or("")).value_or(0);
  }

  // For a row that the source no longer has. Usually a delete or a change of key follows in the
  // stream, the previous version serves until then, and a query of the destination is spared.
  [[nodiscard]] bool must_survive(const PendingRow& row) const {
    return row.first_change && !channel_.history &&
           (row.moved || table_dropped_ || channel_.keeps_rows);
  }

  void await_visibility(std::span<const postgres::Xid> xids) const {
    const auto deadline = Clock::now() + std::chrono::seconds(1);
    channel_.link->pool.use([&](postgres::Connection& source) {
      while (!postgres::are_visible(source, xids)) {
        if (Clock::now() > deadline) {
          fail(Fault::kTransient,
               "a transaction is in the log but not yet visible at the source, which may be "
               "waiting for a synchronous standby");
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      }
    });
  }

  // Returns the rows that it did not find.
  Rows read_source(postgres::Oid leaf, const Rows& rows) {
    postgres::LookupRequest request{{channel_.table, leaf}};
    request.leaves = channel_.leaves;
    request.hashed = HashedColumns::of(spec_, channel_.secret);
    std::vector<std::size_t> key = spec_.key;
    if (spec_.has_child_column()) key.pop_back();
    for (const std::size_t at : key) request.key.push_back(spec_.columns[at].id);

    RowBatch keys(key.size());
    // For each column that is read, its place in the request.
    std::map<std::size_t, std::size_t> read_at;
    for (const PendingRow* row : rows) {
      keys.add_row({}, false);
      for (const std::size_t at : key) keys.add(row->change.at_source().cell(at));
      for (const auto& [column, origin] : row->left_out) {
        if (!origin) read_at[column];
      }
    }
    for (std::size_t at = 0; at < spec_.columns.size(); ++at) {
      const Column& column = spec_.columns[at];
      if (column.id == kChildColumn || !(column.locates || read_at.contains(at))) continue;
      read_at[at] = request.columns.size();
      request.columns.push_back(column.id);
    }

    Rows missing = rows;
    for (std::size_t first = 0; first < rows.size();) {
      const postgres::FoundRows found =
          postgres::look_up(channel_.link->pool, request, keys, first);
      first = found.end;
      table_dropped_ = table_dropped_ || found.table_dropped;
      channel_.link->pool.use([&](postgres::Connection& source) {
        channel_.link->has_read(postgres::durable_position(source));
      });
      for (std::size_t at = 0; at < found.places.size(); ++at) {
        const PendingRow*& row = missing[found.places[at]];
        const auto value = [&](std::size_t column) {
          return found.rows.cell(at, read_at.at(column));
        };
        // With other values in the sort order it is another row to the destination.
        const bool same_row = std::ranges::all_of(read_at, [&](const auto& column) {
          return !spec_.columns[column.first].locates ||
                 value(column.first) == row->change.cell(column.first);
        });
        if (same_row) add(*std::exchange(row, nullptr), value);
      }
    }
    std::erase(missing, nullptr);
    return missing;
  }

  // Keys go by their digests, since their text may not be the same once they have been stored.
  [[nodiscard]] std::uint64_t digest_of_key(RowRef change) const {
    RowBatch one(spec_.columns.size());
    add_key(change, one);
    return destination_.digest(target_, one).front().key;
  }

  void read_latest(const std::map<std::uint64_t, RowRef>& keys, Version below,
                   const BatchVisitor& visit) {
    for (auto key = keys.begin(); key != keys.end();) {
      RowBatch some(spec_.columns.size());
      RowBatch plain(spec_.columns.size());
      for (; key != keys.end() && some.rows() < kKeysPerCopyRead; ++key) {
        add_key(key->second, some);
        add_key(key->second.at_source(), plain);
      }
      if (const auto carry = channel_.carry_keys.get()) {
        carry(destination_, target_, plain, channel_.secret);
      }
      destination_.read_latest(target_, some, below, visit);
    }
  }

  // From a history, which has every change below `first`. Returns the rows that it did not find.
  Rows read_previous(const Rows& rows, Version first) {
    const TableChannel::Unsettled unsettled = channel_.unsettled.get();
    Rows missing;
    std::map<std::uint64_t, Rows> by_key;
    std::map<std::uint64_t, RowRef> keys;
    for (const PendingRow* row : rows) {
      const Lsn commit = row->change.version().commit_lsn();
      if (!row->first_change || (commit >= unsettled.from && commit < unsettled.below)) {
        missing.push_back(row);
        continue;
      }
      const std::uint64_t key = digest_of_key(*row->first_change);
      keys.emplace(key, *row->first_change);
      by_key[key].push_back(row);
    }
    read_latest(keys, first, [&](const RowBatch& stored) {
      const auto waiting = by_key.extract(destination_.digest(target_, stored).front().key);
      if (!waiting) return;
      for (const PendingRow* row : waiting.mapped()) {
        if (spans_load(stored.version(0), row->change.version(), channel_.loaded_at)) {
          missing.push_back(row);
        } else {
          add(*row, [&](std::size_t column) { return stored.cell(0, column); });
        }
      }
    });
    for (const auto& [key, rest] : by_key) missing.insert(missing.end(), rest.begin(), rest.end());
    if (!missing.empty()) channel_.unsettled.with([](auto& span) { span.asked_source = true; });
    return missing;
  }

  void read_copy(const Rows& rows) {
    std::map<std::uint64_t, const PendingRow*> by_first_key;
    std::map<Version, const PendingRow*> by_earlier_version;
    std::map<std::uint64_t, RowRef> keys;
    const auto ask_for = [&](RowRef change) {
      return keys.emplace(digest_of_key(change), change).first->first;
    };
    for (const PendingRow* row : rows) {
      by_first_key[ask_for(*row->first_change)] = row;
      for (const EarlierChange* link = row->earlier; link != nullptr; link = link->before) {
        ask_for(link->change);
        by_earlier_version[link->change.version()] = row;
      }
    }

    // Any other version is of another row that has taken the key, or no older than the change.
    const auto owner_of = [&](const RowBatch& stored) -> const PendingRow* {
      const auto earlier = by_earlier_version.find(stored.version(0));
      if (earlier != by_earlier_version.end()) return earlier->second;
      const auto first = by_first_key.find(destination_.digest(target_, stored).front().key);
      return first != by_first_key.end() &&
                     stored.version(0) < first->second->first_change->version()
                 ? first->second
                 : nullptr;
    };
    std::set<const PendingRow*> done;
    read_latest(keys, {}, [&](const RowBatch& stored) {
      const PendingRow* row = owner_of(stored);
      if (row == nullptr || !done.insert(row).second) return;
      add(*row, [&](std::size_t column) { return stored.cell(0, column); });
    });
  }

  void add_key(RowRef change, RowBatch& keys) const {
    keys.add_row({}, true);
    for (std::size_t at = 0; at < keys.width(); ++at)
      keys.add(spec_.columns[at].locates ? change.cell(at) : Cell());
  }

  // `value` gives the columns that no earlier change has.
  void add(const PendingRow& row, const std::function<Cell(std::size_t)>& value) {
    completed_.add_row(row.change.version(), false);
    for (std::size_t at = 0; at < completed_.width(); ++at) {
      const auto left_out = row.left_out.find(at);
      if (left_out == row.left_out.end()) {
        completed_.add(row.change.cell(at));
      } else {
        completed_.add(left_out->second ? left_out->second->cell(at) : value(at));
      }
    }
    if (completed_.bytes() >= kCompletedBytes) send();
  }

  void send() { out_(std::exchange(completed_, RowBatch(spec_.columns.size()))); }

  TableChannel& channel_;
  const Target& target_;
  const TableSpec& spec_ = target_.spec();
  Destination& destination_;
  const std::function<void(RowBatch)>& out_;
  RowBatch completed_{spec_.columns.size()};
  bool table_dropped_ = false;
};

}  // namespace

void complete_rows(std::span<const Chunk> chunks, const Target& target, Destination& destination,
                   const std::function<void(RowBatch)>& out) {
  std::vector<postgres::Xid> xids;
  for (const Chunk& chunk : chunks) xids.insert(xids.end(), chunk.xids.begin(), chunk.xids.end());
  TableChannel& channel = *chunks.front().channel;
  const HashedColumns hashed = HashedColumns::of(target.spec(), channel.secret);
  PendingRows rows(chunks, target.spec(), hashed, channel.loaded_at);
  Completion(channel, target, destination, out)
      .run(rows.pending(), xids, chunks.front().rows.version(0));
  // The markers go last, so that a row whose key has changed is never absent in between.
  out(rows.take_complete());
}

}  // namespace walferry
