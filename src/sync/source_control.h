#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "load/load_tools.h"
#include "plan/publication_edit.h"
#include "plan/selection.h"
#include "postgres/catalog/activity.h"
#include "postgres/catalog/server.h"

namespace walferry {

struct RefusedEdit {
  // The reason and the fix.
  std::string message;
  // The table was locked, and has not been given time to come free.
  bool too_soon = false;
};

using RefusedEdits = std::map<postgres::Oid, RefusedEdit>;

// What the tables want to know of their source. One observation answers all of them.
using Questions = unsigned;
// What the catalog says. Every observation asks this.
constexpr Questions kLook = 1;
// Which transactions are open, asked before the look.
constexpr Questions kWriters = 2;
// A position on disk that is past every commit so far, asked after the look.
constexpr Questions kPosition = 4;
// With kPosition: one that no earlier load can have had.
constexpr Questions kNewPosition = 8;
// The write counts of the tables that are watched, however lately they were read.
constexpr Questions kCounts = 16;
// With kPosition: the source's time on either side of it.
constexpr Questions kTime = 32;

struct Inquiry {
  Questions questions = 0;
  // Committed transactions whose DDL the look should see.
  std::vector<postgres::Xid> xids;
  // The last one that was read, if any, and the publication as last seen.
  std::shared_ptr<const postgres::Catalog> catalog;
  std::optional<postgres::PublicationVersion> publication;
  // The leaves whose write counts are wanted.
  std::set<postgres::Oid> counted;
};

struct Observation {
  // The inquiry's own if nothing has changed.
  std::shared_ptr<const postgres::Catalog> catalog;
  postgres::Writers writers;
  // In place of `writers` on a standby, which cannot see the primary's locks.
  std::optional<postgres::TransactionSpan> open_transactions;
  Lsn position = 0;
  // Null unless some were asked for. They are read before the position.
  std::shared_ptr<const postgres::WriteCounts> counts;
  Moment before_position = 0;
  Moment after_position = 0;
};

// All that a session asks of its source, beside the stream. Thread-safe.
class SourceControl : public TableSource {
 public:
  // Waits for no table's lock.
  [[nodiscard]] virtual Observation observe(const Inquiry& inquiry) = 0;
  // Makes those edits whose tables are not locked. With `patient`, if that is none, it waits a
  // moment for the first of the others.
  [[nodiscard]] virtual RefusedEdits edit_publication(const std::vector<PublicationEdit>& edits,
                                                      bool patient) = 0;
  // Throws if another process may be the active one by now.
  virtual void require_lease() = 0;
  // Returns once no crash can take back the log below a position that the stream has reached. That
  // is at once, except where the stream runs ahead of a log that is kept elsewhere.
  virtual void secure(Lsn /*position*/) {}
};

struct SourceAccess {
  SourceSetup setup;
  std::shared_ptr<SourceLink> link;
  SpoolSpace& spool_space;
  std::size_t rows_per_range = 0;
  // The server process whose advisory lock is the lease.
  int lease_holder = 0;
  bool standby = false;
};

// A real source. Whatever may wait for a table's lock has a connection from the link's pool, and
// all else takes turns on `control`.
[[nodiscard]] std::shared_ptr<SourceControl> control_source(
    SourceAccess access, std::unique_ptr<postgres::Connection> control);

}  // namespace walferry
