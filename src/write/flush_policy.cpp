#include "write/flush_policy.h"

#include <algorithm>

namespace walferry {
namespace {

Clock::duration from_seconds(double count) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(count));
}

// When a budget allows its next write, after one at `now`. What has been saved up counts only as
// far as `credit`, and a write that the budget did not allow leaves no debt.
Clock::time_point spend(Clock::time_point allowed, Clock::time_point now, Clock::duration spacing,
                        Clock::duration credit) {
  return std::clamp(allowed, now - credit, now) + spacing;
}

}  // namespace

Clock::time_point FlushPolicy::due(const std::string& table, Clock::time_point since) const {
  if (settings_.fixed_interval) return since + *settings_.fixed_interval;
  const Table own = find(table);
  const auto quiet = own.last_write + std::max<Clock::duration>(kQuiet, spacing());
  return std::max({since, own.next_write, std::min(next_write_, quiet)});
}

// Nobody waits for these rows, so they never go in a burst, which would hold up the overlay's.
Clock::time_point FlushPolicy::due_in_overlay(const std::string& table, Clock::time_point since,
                                              std::size_t chunks) const {
  if (settings_.fixed_interval) return due(table, since);
  const auto earliest = since + (chunks < kManyChunks ? kOverlayWait : kOverlayWait / 2);
  return due(table, std::clamp(last_write_ + spacing(), earliest, earliest + kQuiet));
}

Clock::duration FlushPolicy::budget_wait(const std::string& table, Clock::time_point since) const {
  const Table own = find(table);
  const auto at = due(table, since);
  const bool waits_for_merges = own.slowdown > 1 && at == own.next_write;
  return settings_.fixed_interval || waits_for_merges ? Clock::duration{} : at - since;
}

double FlushPolicy::writes_per_second() const {
  return settings_.writes_per_second.value_or(
      std::max(settings_.time_share / write_seconds_, settings_.least_writes_per_second));
}

void FlushPolicy::wrote(const std::string& table, Clock::time_point now) {
  // A transaction that touches many tables can take a second's share at once.
  const auto least_credit = from_seconds(settings_.writes_per_second ? 0 : 1);
  next_write_ =
      spend(next_write_, now, spacing(), std::max((kBurst - 1) * spacing(), least_credit));
  Table& own = tables_[table];
  const auto own_spacing = from_seconds(
      own.slowdown / settings_.writes_per_second.value_or(settings_.table_writes_per_second));
  own.next_write = spend(own.next_write, now, own_spacing, (kBurst - 1) * own_spacing);
  own.last_write = last_write_ = now;
}

// A mean over the last few seconds' worth of writes, so that a round of merges does not shake the
// pace. Nor may one stall of the disk: a write counts only up to a few times the usual.
void FlushPolicy::took(Clock::duration time) {
  constexpr double kRememberedSeconds = 4;
  constexpr double kLeast = 0.0001;
  remembered_ = std::min(remembered_ + 1, std::max(kRememberedSeconds * writes_per_second(), 4.0));
  const double seconds = std::chrono::duration<double>(time).count();
  write_seconds_ +=
      (std::clamp(seconds, kLeast, 4 * write_seconds_) - write_seconds_) / remembered_;
}

void FlushPolicy::set_active_parts(const std::map<std::string, std::size_t>& parts) {
  constexpr double kSlowest = 40;
  for (auto& [id, table] : tables_) table.slowdown = 1;
  for (const auto& [id, count] : parts) {
    const double excess = static_cast<double>(count) / kHealthyParts;
    if (excess > 1) tables_[id].slowdown = std::min(excess * excess, kSlowest);
  }
}

FlushPolicy::Table FlushPolicy::find(const std::string& table) const {
  const auto found = tables_.find(table);
  return found == tables_.end() ? Table{} : found->second;
}

Clock::duration FlushPolicy::spacing() const {
  return from_seconds(1 / writes_per_second());
}

}  // namespace walferry
