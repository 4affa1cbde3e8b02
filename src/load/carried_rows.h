#pragma once

#include <memory>
#include <vector>

#include "load/load_tools.h"
#include "state/record.h"

namespace walferry {

// The rows that a copy keeps, on their way from the table that readers have into the one that is to
// replace it. They keep their versions, so the load and the stream outrank those that the source
// still has, and the rest are then cleared as after a reload in place.
class CarriedRows {
 public:
  // No I/O.
  explicit CarriedRows(const TableRecord& record)
      : earlier_(record.kept.earlier), source_(record.shape.oid), floor_(record.floor) {}

  // Returns false if the channel stayed closed before all was done.
  [[nodiscard]] bool carry(const LoadTools& tools, const std::shared_ptr<TableChannel>& channel,
                           const Target& target) const;
  // Only the rows with these keys, and perhaps some others. For a caller that has a pass. The keys
  // are as the source has them.
  void carry_keys(Destination& destination, const Target& target, const RowBatch& keys,
                  const HashSecret& secret) const;

 private:
  // Gives `write` batches in the target's shape. With null `keys`, they have all rows.
  void read(Destination& destination, const Target& target, const RowBatch* keys,
            const HashSecret& secret, const BatchVisitor& write) const;

  std::vector<KeptRecord::Earlier> earlier_;
  postgres::Oid source_;
  Version floor_;
};

// Copies a member's live rows into a new table; see KeptRecord::stashes. Gives that table.
[[nodiscard]] TargetPtr stash_rows(const LoadTools& tools, const TableRef& member,
                                   const TableSpec& stash);

}  // namespace walferry
