#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "model/schema.h"
#include "model/version.h"
#include "postgres/catalog/snapshot.h"
#include "postgres/client/connection.h"
#include "postgres/replication/slot.h"
#include "postgres/table/copy.h"
#include "state/ack_tracker.h"
#include "state/history_record.h"
#include "state/kept_record.h"
#include "state/shape.h"

// All that walferry remembers of a source. It lives in the destination.
namespace walferry {

// The stream cannot go on from where the destination is. Only a reload of every table mends it.
class Gap : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    kMissed,  // Changes were skipped.
    kForked,  // The source's log went back, so its new LSNs may be lower than stored ones.
  };

  Gap(Kind kind, const std::string& reason) : std::runtime_error(reason), kind_(kind) {}
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// The newest commit that may be in the destination, where that is past the checkpoint. A stored
// row tells only its position, so the time guards against another commit at the same one.
struct UnprovenCommit {
  Lsn lsn = 0;
  std::int64_t latest_time = 0;

  bool operator==(const UnprovenCommit&) const = default;
};

struct Checkpoint {
  std::string system;
  std::uint32_t timeline = 0;
  // 0 from just before the slot is created until just after.
  Position position;
  // Above all that was read from tables, by loads and by key.
  Lsn read_horizon = 0;
  std::string publication;
  postgres::Oid publication_oid = 0;
  std::optional<postgres::PublicationVersion> publication_version;
  // A gap stays one until it is mended, though its signs may pass.
  std::string gap;
  Gap::Kind gap_kind = Gap::Kind::kMissed;
  // The copy is known to be wrong, from the start of a gap's reload until its end.
  bool mending = false;
  // Stored before any change is taken from it.
  std::optional<postgres::ServerRun> server;
  // From when the server is found to have restarted, until the slot has replayed this.
  std::optional<UnprovenCommit> unproven;
  // The publication of inserts, if the stream carries it.
  postgres::Oid insert_publication = 0;

  bool operator==(const Checkpoint&) const = default;
};

// Numbers from 0 up that are mostly added in order.
struct RangeSet {
  std::uint64_t all_below = 0;
  std::set<std::uint64_t> others;

  void add(std::uint64_t number) {
    others.insert(number);
    while (others.erase(all_below) != 0) ++all_below;
  }
  [[nodiscard]] bool contains(std::uint64_t number) const {
    return number < all_below || others.contains(number);
  }
  bool operator==(const RangeSet&) const = default;
};

struct LoadState {
  Version version;
  // Of the whole table, so that the floor rises to `version`. Otherwise it is of some leaves, and
  // ends by deleting the older rows among their keys and in `lost`.
  bool whole = true;
  // Whether readers have an earlier copy meanwhile.
  bool reload = false;
  std::vector<postgres::Oid> leaves;
  std::vector<postgres::KeyRegion> lost;
  // Measured once the transactions that were open at `version` have ended.
  std::optional<std::vector<postgres::Extent>> extents;
  // Ranges are numbered through the extents in order.
  RangeSet done;
  // With one snapshot: a look has followed it, so DDL that shows from now on came after it.
  bool looked_since_snapshot = false;
  // For a history: the source's time just after `version`.
  Moment time = 0;

  // Takes out the leaf's extent, so that it is measured and copied again if it is still there.
  void forget_extent(postgres::Oid leaf) {
    RangeSet kept;
    std::uint64_t number = 0;
    std::uint64_t skipped = 0;
    for (const postgres::Extent& extent : *extents) {
      for (std::uint64_t index = 0; index < extent.ranges(); ++index, ++number) {
        if (extent.leaf == leaf) {
          ++skipped;
        } else if (done.contains(number)) {
          kept.add(number - skipped);
        }
      }
    }
    done = std::move(kept);
    std::erase_if(*extents, [&](const postgres::Extent& extent) { return extent.leaf == leaf; });
  }
};

// Divides the changes to a table with no key between a load and the stream, which must not both
// bring a row. The load has every commit below its version, and those that its snapshot sees. The
// stream stores the latter just below that version, where they serve readers until the load is
// exposed, and no longer.
struct Cut {
  Version load;
  postgres::Snapshot snapshot;

  bool operator==(const Cut&) const = default;
};

// Names one copy of a source table by where its rows go.
struct TableKey {
  TableName name;
  std::optional<std::string> record_source;

  auto operator<=>(const TableKey&) const = default;
};

[[nodiscard]] inline TableKey key_of(const TableSpec& spec) {
  return {spec.name, spec.record_source};
}

struct TableRecord {
  TableName source_table;
  TableSpec spec;
  Shape shape;
  // Those that the stream may yet bring, or bring again.
  std::vector<Layout> earlier_layouts;
  // Where leaves were seen to have come or gone, while the stream may bring rows from before that.
  std::map<postgres::Oid, Lsn> recent_leaves;
  std::string target_id;
  std::uint32_t epoch = 0;
  Version floor;
  // What the view still has, while a floor that has risen is not exposed.
  std::optional<Version> exposed_floor;
  // TRUNCATEs above the floor, oldest first. It rises to one when its whole transaction is stored.
  std::vector<Version> truncations;

  // Changes have been missed. Nothing flows until a load begins.
  bool stale = true;
  // The rows from before streaming began are there; not so after a start in stream-only mode.
  bool loaded = false;
  std::optional<LoadState> load;
  // For the next load of leaves: those that are new or changed, and the keys of those that are
  // gone.
  std::vector<postgres::Oid> unloaded_leaves;
  std::vector<postgres::KeyRegion> lost;
  // While it is stale or being reloaded: its table still gets every change, so readers see no hole.
  bool continuous = false;
  // Those that the stream may yet pass, or pass again, oldest first.
  std::vector<Cut> cuts;

  // Of the watched leaves' rows in the copy; none if that is not certain. With streamed inserts it
  // has those up to `summed_up_to`, which is never short of the checkpoint.
  std::optional<Checksum> checksum;
  Version summed_up_to;
  // What the source's write counts came to, and the Unix time, just before it was last found to
  // have that checksum.
  std::string write_counts;
  std::int64_t equal_at = 0;

  // DDL that is decided and may not be complete. Each is safe to do again.
  std::optional<TableSpec> altering_from;
  // What the ALTER that may have been sent leads to. Later changes to `spec` follow in another.
  std::optional<TableSpec> altering_to;
  bool unexposed = false;
  bool unswept = false;

  HistoryRecord history;
  KeptRecord kept;

  [[nodiscard]] bool loads_whole() const { return load && load->whole; }

  // It was last loaded with no stream, at a version that outranks every change in the log.
  [[nodiscard]] bool is_versioned_by_clock() const {
    const Version newest = std::max({floor, kept.loaded_at, load ? load->version : Version{}});
    return newest >= Version::at(epoch, postgres::kClockPositions);
  }

  // Some of its rows are only in another table than the one that it writes to.
  [[nodiscard]] bool is_staged() const {
    return std::ranges::any_of(kept.earlier, [&](auto& table) { return table.id != target_id; });
  }
  // No change may be written before its load's cut is known.
  [[nodiscard]] bool awaits_cut() const {
    return load && shape.streams_without_key() &&
           (cuts.empty() || cuts.back().load != load->version);
  }

  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> last_equal() const {
    if (equal_at == 0) return std::nullopt;
    return std::chrono::system_clock::from_time_t(equal_at);
  }

  // The next load makes up for all that was under way.
  void go_stale() {
    // Whether it is to keep rows may not be known yet, so all that this would take is noted.
    if (!stale && !spec.keyless() && spec.history == 0) {
      std::erase_if(kept.earlier, [&](const auto& table) { return table.id == target_id; });
      kept.earlier.push_back({target_id, shape.oid, {altering_from.value_or(spec)}});
      if (altering_to) kept.earlier.back().specs.push_back(*altering_to);
    }
    if (load) lost.insert(lost.end(), load->lost.begin(), load->lost.end());
    stale = true;
    continuous = false;
    load.reset();
    unloaded_leaves.clear();
    altering_from.reset();
    altering_to.reset();
  }
};

// The configuration goes by names, and a source's names change. This is what earlier looks at its
// catalog have shown, so that a change lets nothing out. It holds names and never a decision:
// taking an exclusion out of the configuration ends it everywhere.
struct ExclusionRecord {
  struct Table {
    postgres::Oid oid = 0;
    // As last seen. A table that is made again, as by a restore, is known by this.
    TableName name;
    bool gone = false;
    // Whether the configuration has ever selected it.
    bool selected = false;
    // Names that some exclusion matches: those that it had, and those of its parents.
    std::set<TableName> other_names;
    // For a table that appeared later, the column names that were excluded anywhere by then.
    std::set<std::string> withheld;
    // The names under which each column has been excluded.
    std::map<ColumnId, std::set<std::string>> columns;
    // Where `columns` applies: the name by which each column was let in, or left out.
    std::map<ColumnId, std::string> listed;
    std::map<ColumnId, std::string> unlisted;

    bool operator==(const Table&) const = default;
  };

  // The identifier of the cluster whose oids these are.
  std::string system;
  // None while the configuration excludes nothing.
  std::optional<std::vector<Table>> tables;
  // A name that an excluded column has taken, and the name in `exclude_columns` that it stands for.
  std::set<std::pair<std::string, std::string>> aliases;
  // The same two for `hash_columns`, which follows names as an exclusion does.
  std::optional<std::vector<Table>> hashed_tables;
  std::set<std::pair<std::string, std::string>> hashed_aliases;
  // Whether each pattern with a column's name, or with "" for itself, has ever matched anything.
  std::map<std::pair<std::string, std::string>, bool> matched;

  bool operator==(const ExclusionRecord&) const = default;
};

// What an operator has asked for.
struct Requests {
  bool paused = false;
  bool resync_all = false;
  std::set<TableName> resync_tables;
  // Those that lack native types are to be loaded again with them.
  bool retype_all = false;
  std::set<TableName> retype_tables;

  [[nodiscard]] bool retypes(const TableName& table) const {
    return retype_all || retype_tables.contains(table);
  }
  bool operator==(const Requests&) const = default;
};

struct SourceRecord {
  std::optional<Checkpoint> checkpoint;
  std::map<TableKey, TableRecord> tables;
  Requests requests;
  ExclusionRecord exclusions;
  // Whose record this is, as in TableSpec; empty if it does not say.
  std::string owner;

  // For a source that is streamed now, whatever its mode was before.
  void expect_stream() {
    for (auto& [key, table] : tables) {
      if (table.is_versioned_by_clock()) table.go_stale();
    }
  }

  [[nodiscard]] std::optional<postgres::PublicationVersion> publication_version() const {
    return checkpoint ? checkpoint->publication_version : std::nullopt;
  }
};

}  // namespace walferry
