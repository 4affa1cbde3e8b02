#include "load/carried_rows.h"

#include <algorithm>
#include <string>

#include "base/lease_check.h"
#include "plan/kept_rows.h"

namespace walferry {
namespace {

constexpr std::size_t kBytesPerWrite = 8 * kMiB;

// Takes rows from the columns of one spec to those of another, and hashes the values that only
// the latter hashes.
class Reshaper {
 public:
  Reshaper(const TableSpec& from, const TableSpec& to, postgres::Oid source, bool same_table,
           const HashSecret& secret)
      : to_(to),
        places_(match_columns(from, to, same_table)),
        child_(std::to_string(source)),
        hashed_{secret} {
    for (std::size_t at = 0; at < places_.size(); ++at) {
      if (places_[at] < from.columns.size() &&
          from.columns[places_[at]].hashed != to.columns[at].hashed) {
        hashed_.ids.insert(to.columns[at].id);
      }
    }
  }

  void add(const RowBatch& rows, Lsn raise, RowBatch& out) const {
    for (std::size_t row = 0; row < rows.rows(); ++row) {
      out.add_row({rows.version(row).commit, rows.version(row).change + raise}, false);
      for (std::size_t at = 0; at < places_.size(); ++at) {
        const Column& column = to_.columns[at];
        const Cell lacking = column.id == kChildColumn ? Cell(child_) : Cell(column.backfill);
        hashed_.add(column.id, places_[at] < rows.width() ? rows.cell(row, places_[at]) : lacking,
                    out);
      }
    }
  }

 private:
  const TableSpec& to_;
  std::vector<std::size_t> places_;
  // A table that had no children held all its rows itself.
  std::string child_;
  HashedColumns hashed_;
};

// A stashed row must outrank its former self. Each backfill has raised that by one, and a later
// stash may hold it too. The row's next change is dozens of bytes further on in the log.
Lsn raise_for(const TableSpec& to, std::size_t later_tables) {
  if (!to.record_source) return 0;
  const auto fills = [](const Column& column) { return column.backfill.has_value(); };
  return 1 + std::ranges::count_if(to.columns, fills) + (4 * later_tables);
}

}  // namespace

bool CarriedRows::carry(const LoadTools& tools, const std::shared_ptr<TableChannel>& channel,
                        const Target& target) const {
  try {
    read(tools.destination, target, nullptr, channel->secret, [&](const RowBatch& rows) {
      if (!tools.write(channel, target.spec(), rows)) throw ChannelClosed{};
    });
    return true;
  } catch (const ChannelClosed&) {
    return false;
  }
}

void CarriedRows::carry_keys(Destination& destination, const Target& target, const RowBatch& keys,
                             const HashSecret& secret) const {
  read(destination, target, &keys, secret, [&](const RowBatch& rows) {
    Delivery delivery{.target = &target, .rows = &rows};
    destination.write({&delivery, 1});
  });
}

void CarriedRows::read(Destination& destination, const Target& target, const RowBatch* keys,
                       const HashSecret& secret, const BatchVisitor& write) const {
  const TableSpec& to = target.spec();
  const auto read_from = [&](std::size_t at, const TableSpec& spec) {
    const KeptRecord::Earlier& table = earlier_[at];
    const TargetPtr from = destination.open_one({spec, table.id, floor_}).target;
    if (!from) return;
    const bool same_table = table.source == source_;
    const Reshaper forward(spec, to, table.source, same_table, secret);
    RowBatch carried(to.columns.size());
    const auto take = [&](const RowBatch& rows) {
      forward.add(rows, raise_for(to, earlier_.size() - 1 - at), carried);
      if (carried.bytes() < kBytesPerWrite) return;
      write(carried);
      carried.clear();
    };
    if (keys == nullptr) {
      destination.read_all(*from, floor_, take);
    } else {
      RowBatch old_keys(spec.columns.size());
      TableSpec plain = to;
      for (Column& column : plain.columns) column.hashed.clear();
      Reshaper(plain, spec, table.source, same_table, secret).add(*keys, 0, old_keys);
      destination.read_latest(*from, old_keys, {}, take);
    }
    if (!carried.empty()) write(carried);
  };
  for (std::size_t at = 0; at < earlier_.size(); ++at) {
    if (earlier_[at].id == target.id()) continue;
    for (const TableSpec& spec : earlier_[at].specs) {
      try {
        read_from(at, spec);
        break;
      } catch (const Error& error) {
        // The table refuses to be read by columns that it does not have.
        if (error.fault() == Fault::kTransient || &spec == &earlier_[at].specs.back()) throw;
      }
    }
  }
}

TargetPtr stash_rows(const LoadTools& tools, const TableRef& member, const TableSpec& stash) {
  const TargetPtr from = tools.destination.open_one(member).target;
  TargetPtr to = tools.destination.create_after(member, stash, {}).target;
  if (!from) return to;
  RowBatch batch(stash.columns.size());
  const auto flush = [&] {
    while (!batch.empty()) {
      try {
        Delivery delivery{.target = to.get(), .rows = &batch};
        write_rows(tools.destination, {&delivery, 1}, tools.health);
        batch.clear();
      } catch (const Error& error) {
        // Another try would read the member's rows again.
        if (!error.is_premature()) throw;
        LeaseCheck::pass();
        tools.executor->pause(std::chrono::seconds(1));
      }
    }
  };
  tools.destination.read_all(*from, member.floor, [&](const RowBatch& rows) {
    batch.append(rows);
    if (batch.bytes() >= kBytesPerWrite) flush();
  });
  flush();
  return to;
}

}  // namespace walferry
