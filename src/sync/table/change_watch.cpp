#include "sync/table/change_watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "load/table_load.h"

namespace walferry {
namespace {

using std::chrono::duration_cast;

// Routine checks take this part of the share, one table after the other.
constexpr double kRoutinePart = 0.2;
constexpr std::chrono::seconds kBetweenRoutineChecks{30};
// A load also costs the source a login and some looks at the catalog, which no loader waits for.
constexpr std::chrono::milliseconds kLoadOverhead{25};
// How many copies may follow each other at once, after a quiet time.
constexpr int kCopiesInBurst = 10;

// Changes when a leaf that is watched has been written to. Empty if the counts cannot tell.
std::string counts_of(const postgres::WriteCounts& counts, const DesiredTable& desired) {
  if (!counts.kept || !desired.opaque.empty()) return {};
  std::uint64_t sum = 0;
  for (const auto& [oid, leaf] : desired.shape.leaves) {
    if (!desired.shape.watches(leaf)) continue;
    const auto table = counts.tables.find(oid);
    if (table == counts.tables.end()) return {};
    // A leaf that comes with rows of its own need not have counted them.
    sum += table->second.changed + (leaf.polled ? table->second.inserted + oid : 0);
  }
  return fmt::format("{} {}", counts.era, sum);
}

}  // namespace

ChangeWatch::ChangeWatch(Context& context, const TableRecord& record)
    : context_(context), as_of_(record.last_equal()) {}

void ChangeWatch::count(Tick& tick, bool watching) const {
  if (debt_ > Clock::duration::zero()) ++tick.in_debt;
  if (checking_.valid() && !is_ready(checking_)) ++tick.checking;
  if (watching && !counts_.empty() && !changed_ && debt_ == Clock::duration::zero()) {
    tick.oldest_check = std::min(tick.oldest_check, last_check_);
  }
}

void ChangeWatch::pay_off(const Tick& tick) {
  const Clock::duration passed = tick.now - std::exchange(paid_until_, tick.now);
  const double share = context_.stream.recopy_share * (1 - kRoutinePart) /
                       static_cast<double>(std::max<std::size_t>(tick.in_debt, 1));
  debt_ = std::max(debt_ - duration_cast<Clock::duration>(passed * share), Clock::duration::zero());
}

bool ChangeWatch::may_copy(const Tick& tick) const {
  const bool ends_by_itself = context_.once || !context_.setup.streams();
  // The rest after a load that was given up also protects the destination.
  const bool rested = debt_ == Clock::duration::zero() || (is_pressed() && spoiled_ == 0);
  return ends_by_itself || (rested && tick.now >= copies_.next());
}

void ChangeWatch::forgive() {
  debt_ = {};
  copies_ = {};
}

bool ChangeWatch::finds_change(Tick& tick, const Table& table) {
  take_counts(tick, table);
  if (is_ready(checking_)) {
    const Clock::duration took = tick.now - last_check_;
    try {
      checked_ = checking_.get();
    } catch (const Error&) {
      debt_ += took;
      doubt(table.record);
      failing_ = true;
      throw;
    }
  }
  if (checked_) finish_check(tick, table);
  // Another copy would keep the table from ever being seen as complete.
  if (meets_demand()) return false;
  if (!changed_ && !checked_ && !checking_.valid()) start_check_if_due(tick, table);
  return changed_ && may_copy(tick);
}

void ChangeWatch::take_counts(const Tick& tick, const Table& table) {
  if (!tick.seen.counts || counts_read_at_ == tick.seen.counts_read_at) return;
  counts_ = counts_of(*tick.seen.counts, table.desired);
  counts_read_at_ = tick.seen.counts_read_at;
  if (changed_ || counts_.empty() || counts_ != table.record.write_counts) return;
  as_of_ = std::max(as_of_, counts_read_at_);
  if (counts_read_at_ > start_.time) busy_ = false;
}

void ChangeWatch::start_check_if_due(Tick& tick, const Table& table) {
  if (!counts_read_at_) return;
  const bool moved = counts_ != table.record.write_counts;
  const bool rested = debt_ == Clock::duration::zero();
  const bool pressed = is_pressed();
  if (context_.once) {
    // The counts lag, and this run has to bring all that came before it.
    if (confirmed_ && !pressed) return;
  } else if (moved && busy_ && !counts_.empty()) {
    changed_ = true;
    return;
  } else if (moved || counts_.empty() || pressed) {
    const bool due = rested && tick.now >= last_check_ + context_.stream.catalog_interval;
    if (!due && !pressed) return;
  } else if (last_check_ != tick.oldest_check || tick.now < context_.next_routine_check ||
             tick.now < last_check_ + kBetweenRoutineChecks || tick.checking > 0) {
    return;
  }
  if (tick.checking >= context_.tables_at_once) return;
  ++tick.checking;
  last_check_ = tick.now;
  routine_ = !moved && !counts_.empty() && !pressed;
  start_ = {counts_, std::chrono::system_clock::now()};
  checking_ = tick.start(action::SumRows{
      copy_request(table.desired, table.target, context_.stream),
      table.record.shape.method == Method::kInserts ? table.channel.get() : nullptr});
}

void ChangeWatch::finish_check(Tick& tick, const Table& table) {
  std::optional<Checksum> expected = table.record.checksum;
  if (const auto& reading = checked_->reading) {
    if (!table.channel.has_stored(tick, reading->snapshot.until)) return;
    expected = table.channel.get()->insert_sum.seen_by(*reading);
  }
  const Outcome outcome = *std::exchange(checked_, std::nullopt);
  changed_ = outcome.checksum != expected;
  confirmed_ = !changed_;
  if (routine_) {
    const double share = context_.stream.recopy_share * kRoutinePart;
    context_.next_routine_check = tick.now + duration_cast<Clock::duration>(outcome.took / share);
  } else {
    (changed_ ? uncharged_ : debt_) += outcome.took;
  }
  if (changed_) return;
  const bool news = table.record.write_counts != start_.counts;
  confirm(table.record);
  if (news) table.progressed();
}

void ChangeWatch::confirm(TableRecord& record) {
  confirmed_ = true;
  failing_ = false;
  as_of_ = std::max(as_of_, std::optional(start_.time));
  compared_at_ = start_.time;
  record.write_counts = start_.counts;
  record.equal_at = std::chrono::system_clock::to_time_t(start_.time);
}

void ChangeWatch::load_begins(const Tick& tick, const DesiredTable& desired) {
  // What a checksum that is under way finds is older than the load.
  checking_ = {};
  checked_.reset();
  changed_ = confirmed_ = false;
  if (tick.seen.counts) counts_ = counts_of(*tick.seen.counts, desired);
  start_ = {counts_, std::chrono::system_clock::now()};
}

void ChangeWatch::charge_for_load(Clock::duration cost) {
  debt_ += cost + kLoadOverhead + std::exchange(uncharged_, {});
  const Clock::duration spacing = context_.traits.between_rewrites;
  copies_.spend(Clock::now(), spacing, kCopiesInBurst * spacing);
}

// One such load is bad luck. More may mean that none will ever end, and their rows stay in the
// destination until one does, so each has to wait twice as long as the last.
void ChangeWatch::charge_for_spoiled_load(Clock::duration cost, std::uint64_t rows) {
  constexpr int kMostDoublings = 10;
  if (spoiled_++ == 0) return;
  charge_for_load(cost * (1 << std::min(wasted_, kMostDoublings)));
  if (rows != 0) ++wasted_;
}

void ChangeWatch::loaded(TableRecord& record, std::optional<Checksum> before) {
  busy_ = before && before != record.checksum;
  last_check_ = Clock::now();
  confirm(record);
}

void ChangeWatch::doubt(TableRecord& record) {
  checking_ = {};
  checked_.reset();
  confirmed_ = busy_ = false;
  compared_at_.reset();
  record.write_counts.clear();
}

}  // namespace walferry
