#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/timing.h"
#include "destination/target.h"
#include "model/hashing.h"
#include "model/history.h"

// For the specs with `history`; see model/history.h. Positions are as Version::commit.
//
// To TableCatalog, a history is one table for good. `create` and `alter` take it to the spec with
// all its versions and its id, and install the three views. It has no staging table and no floor,
// so `expose` and `sweep` have nothing to do. FanIn::join_view makes its three views part of those
// that are named after the union view or unified table.
namespace walferry {

// Every commit below `below` is stored, and those below `from` are sealed. After a crash some
// later ones may be sealed too.
struct Seal {
  static constexpr std::size_t kMostEndings = 32;

  std::uint64_t from = 0;
  std::uint64_t below = 0;
  // Those between the two, in order. No two endings share a commit.
  std::vector<Ending> endings;
  std::vector<Baseline> baselines;
};

// How far a seal has got that takes more than one call. Its meaning is the destination's.
struct SealProgress {
  std::uint64_t passes = 0;
  std::uint64_t begun = 0;
  std::uint64_t loaded_rows = 0;
  std::uint64_t all_rows = 0;
  std::string plan;
};

struct Sealed {
  // Until the seal is done: what to call it with next.
  std::optional<SealProgress> next;
  // The most work that the call can have been. Any more of its time was spent waiting.
  Clock::duration most_work = Clock::duration::max();
};

// What `_history` and `_as_of` show of one table.
struct AnnouncedTable {
  std::string id;
  TableName name;
  // They show the commits below this; 0 until the first load is sealed.
  std::uint64_t sealed = 0;
  // `_as_of` fails for a moment in one of these, or before `kept_from`. They are in order and do
  // not overlap. Until it is given up, the first is from 0.
  std::vector<HistoryGap> gaps;
  Moment kept_from = 0;

  bool operator==(const AnnouncedTable&) const = default;
};

// What every `_snapshot` of a source shows, in one piece, so that a query reads it once.
struct AnnouncedSnapshot {
  Moment time = 0;
  // By target id: it shows the commits below this. The view of any other table fails.
  std::map<std::string, std::uint64_t> positions;
};

struct Announcement {
  // As in TableSpec.
  std::string owner;
  // As in StateEntry, for each table and for the snapshot.
  std::uint64_t revision = 0;
  // What is left out stays as it is.
  std::vector<AnnouncedTable> tables;
  std::optional<AnnouncedSnapshot> snapshot;
};

// As the other parts of Destination. A table has one of these calls, or one of TableCatalog, at a
// time. Rows are written meanwhile.
class HistoryStore {
 public:
  virtual ~HistoryStore() = default;

  // Before `create`. Where the versions have plain values in these columns, it may give them their
  // hashes. `create` removes any value that is not hashed as the spec says.
  virtual void hash_versions(const TableSpec& /*spec*/, const HashedColumns& /*columns*/) {}
  // Changes nothing that readers see at a position up to `seal.from`.
  [[nodiscard]] virtual Sealed seal(const Target& target, const Seal& seal,
                                    SealProgress progress) = 0;
  // All of it is sealed. Durable on return.
  virtual void announce(const Announcement& announcement) = 0;
  // Removes the versions that ended below `sealed` and before `kept_from`, both of which have been
  // announced. The destination may go on with that after the call.
  virtual void expire(const Target& target, std::uint64_t sealed, Moment kept_from) = 0;
  // Takes a member's history out of the views of a union view or unified table, as FanIn::evict
  // also does. Does nothing if it is not in there.
  virtual void leave_history(const TableName& unified, const std::string& record_source) = 0;
};

}  // namespace walferry
