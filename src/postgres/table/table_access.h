#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "base/error.h"
#include "base/timing.h"
#include "model/schema.h"
#include "postgres/client/connection.h"

namespace walferry::postgres {

// Some of a table's rows, by numbers that no rename changes.
struct RowSource {
  // Columns go by this table's numbers.
  Oid table = 0;
  // The table itself, a partition or an inheritance child, for the rows that it holds itself. 0 is
  // for all that `SELECT * FROM table` gives.
  Oid leaf = 0;
  // The publication whose row filter applies, or 0.
  Oid filtered_by = 0;
};

// SQL for whether row-level security may hide from this role some row of `c`, a row of pg_class.
// It does not if a policy USING (true) applies and no restrictive one narrows that.
constexpr const char* kHidesRows = R"((row_security_active(c.oid) AND NOT coalesce((
  SELECT bool_or(polpermissive AND passes_all) AND bool_and(polpermissive OR passes_all)
  FROM pg_policy, LATERAL (SELECT CASE WHEN starts_with(polqual::text, '{CONST ')
    THEN pg_get_expr(polqual, 0) = 'true' ELSE false END) q(passes_all)
  WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND polqual IS NOT NULL AND EXISTS (
    SELECT FROM unnest(polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)),
  false)))";

constexpr const char* kHiddenRowsProblem =
    "row-level security would hide rows from walferry; give its role a policy FOR SELECT USING "
    "(true) and no restrictive one, or BYPASSRLS, or leave the table out with exclude_tables";

// How SQL reaches a RowSource at one moment.
//
// SQL knows tables and columns only by name, and by the time that a statement has its lock, a name
// may have passed to something else. So what was read through this counts only if `is_current` says
// so afterwards. That compares the catalog rows' versions, and so also sees a rename that was
// undone.
class TableAccess {
 public:
  struct Column {
    std::string name;  // Quoted.
    // For the key's columns: the type under any domains, the operator that its index has, and its
    // own type and collation.
    std::string base_type;
    std::string equals;
    std::string declared_type;
  };

  // What is asked after a read, while its lock is still held.
  struct AfterRead {
    // As `is_current`, if each of the transaction's statements has a snapshot of its own.
    bool current = false;
    Oid file = 0;
    Lsn log_end = 0;
    Lsn log_durable = 0;
  };

  // None if the table or the leaf is gone, or the leaf is no longer a partition of the table.
  // Throws kRejected if the role cannot see all its rows.
  [[nodiscard]] static std::optional<TableAccess> find(Connection& connection,
                                                       const RowSource& source,
                                                       std::span<const ColumnId> key = {});

  // Outside a transaction.
  [[nodiscard]] bool is_current(Connection& connection) const;
  [[nodiscard]] AfterRead after_read(Connection& connection) const;

  // Null for one that has been dropped, or a system column that the role may not read.
  [[nodiscard]] const Column* column(ColumnId id) const {
    const auto found = columns_.find(id);
    return found == columns_.end() ? nullptr : &found->second;
  }
  // Throws kRejected where `column` gives null.
  [[nodiscard]] const Column& required_column(ColumnId id) const {
    const Column* found = column(id);
    if (found == nullptr) fail(Fault::kRejected, "a column has been dropped meanwhile");
    return *found;
  }

  // To begin a read-only transaction with, so that it never waits for a lock while it holds one.
  std::string lock;
  // As in "FROM ONLY app.orders WHERE (...)", to which " AND ..." can be added.
  std::string from_where;
  // Whether the rows can be picked by ranges of ctid.
  bool has_pages = false;
  // Whether a statement locks every partition that its constants do not rule out.
  bool partitioned = false;

 private:
  RowSource source_;
  std::string stamp_;
  std::map<ColumnId, Column> columns_;
};

// How often a read through a TableAccess is started over.
class ReadTries {
 public:
  // After a read whose access was no longer current. Throws if that keeps happening.
  void outdated() {
    // A try is lost only to DDL that commits during it.
    constexpr int kMostTries = 5;
    if (++outdated_ < kMostTries) return;
    fail(Fault::kRejected, "the table keeps being renamed or altered while it is read");
  }
  // Whether the read failed only for a lock that it could not wait for, and is worth another try.
  [[nodiscard]] bool waits_out(const Error& error) const {
    if (code_of(error) != sqlstate::kLockNotAvailable ||
        Clock::now() - began_ > std::chrono::seconds(1))
      return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return true;
  }

 private:
  const Clock::time_point began_ = Clock::now();
  int outdated_ = 0;
};

}  // namespace walferry::postgres
