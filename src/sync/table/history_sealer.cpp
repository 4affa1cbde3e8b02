#include "sync/table/history_sealer.h"

#include <algorithm>
#include <utility>

namespace walferry {
namespace {

constexpr Moment micros(std::chrono::microseconds length) {
  return length.count();
}

}  // namespace

void HistorySealer::start_afresh() {
  history_ = {.unions = history_.unions};
  last_seal_.reset();
  expiry_.reset();
  shown_at_.reset();
  announced_ = false;
}

const SnapshotGoal& HistorySealer::choose(const SnapshotGoal& latest) {
  if (!chosen_ || !can_reach(*chosen_) || has_reached(*chosen_)) chosen_ = latest;
  return *chosen_;
}

bool HistorySealer::add_ending(Ending ending) {
  if (ending.version.commit < history_.sealed) return false;
  std::vector<Ending>& endings = history_.endings;
  const auto place = std::ranges::lower_bound(endings, ending.version.commit, {},
                                              [](const Ending& one) { return one.version.commit; });
  if (place == endings.end() || place->version.commit != ending.version.commit) {
    endings.insert(place, ending);
    return true;
  }
  // Within a commit, the last one ends all that the others do.
  if (place->version >= ending.version) return false;
  *place = ending;
  return true;
}

bool HistorySealer::can_reach(const SnapshotGoal& goal) const {
  return !record_.stale && !record_.load && record_.unloaded_leaves.empty() &&
         record_.lost.empty() &&
         (history_.baselines.empty() || history_.baselines.back().exact_from <= position_of(goal));
}

std::optional<action::SealVersions> HistorySealer::next_seal(const SnapshotGoal& goal,
                                                             const TableChannel& channel,
                                                             const TargetPtr& target) const {
  if (unfinished_) {
    action::SealVersions next = *unfinished_;
    next.target = target;
    return next;
  }
  action::SealVersions next{target, {history_.sealed, position_of(goal)}, {}, goal.time};
  Seal& seal = next.seal;
  for (const Ending& ending : history_.endings) {
    if (ending.version.commit >= seal.below) break;
    if (seal.endings.size() == Seal::kMostEndings) {
      seal.below = ending.version.commit;
      next.time = ending.time - 1;
      break;
    }
    seal.endings.push_back(ending);
  }
  for (const Baseline& baseline : history_.baselines) {
    if (baseline.load < seal.below) seal.baselines.push_back(baseline);
  }
  const bool has_changes = Version::at(record_.epoch, channel.last_commit).commit >= seal.from;
  if (last_seal_ && !has_changes && seal.endings.empty() && seal.baselines.empty()) {
    return std::nullopt;
  }
  return next;
}

bool HistorySealer::pass(const SnapshotGoal& goal, bool idle) {
  history_.sealed = position_of(goal);
  history_.sealed_at = std::max(history_.sealed_at, goal.time);
  // A quiet table is not worth a write in each round. After a crash, a gap begins that much early.
  if (idle || history_.sealed_at - stored_time_ < micros(std::chrono::minutes(1))) return false;
  stored_time_ = history_.sealed_at;
  return true;
}

bool HistorySealer::sealed(const action::SealVersions& seal, const Outcome& outcome) {
  unfinished_.reset();
  if (outcome.progress) {
    unfinished_ = seal;
    unfinished_->progress = *outcome.progress;
    return false;
  }
  const std::uint64_t below = seal.seal.below;
  if (!seal.seal.baselines.empty()) {
    // Nothing says when the change was made that called for the load.
    history_.gaps.push_back({history_.sealed_at, seal.seal.baselines.back().exact_at});
    history_.sealed_at = history_.gaps.back().to;
    announced_ = false;
  }
  std::erase_if(history_.endings, [&](const Ending& one) { return one.version.commit < below; });
  std::erase_if(history_.baselines, [&](const Baseline& one) { return one.load < below; });
  last_seal_ = history_.sealed = below;
  changed_at_ = stored_time_ = history_.sealed_at = std::max(history_.sealed_at, seal.time);
  return true;
}

bool HistorySealer::age(Retention retention) {
  if (retention == kForever) return false;
  const Moment step =
      micros(std::clamp<Retention>(retention / 10, std::chrono::seconds(1), std::chrono::days(1)));
  const Moment kept_from = history_.sealed_at - micros(retention);
  if (kept_from - history_.kept_from < step) return false;
  history_.kept_from = kept_from;
  std::erase_if(history_.gaps, [&](const HistoryGap& gap) { return gap.to < kept_from; });
  return aged_ = true;
}

std::optional<action::Expire> HistorySealer::take_expiry(const TargetPtr& target) {
  if (expiry_) expiry_->target = target;
  return std::exchange(expiry_, std::nullopt);
}

AnnouncedTable HistorySealer::entry(bool followed) const {
  AnnouncedTable table{record_.target_id, record_.spec.name, last_seal_.value_or(history_.sealed),
                       history_.gaps, history_.kept_from};
  if (!followed || record_.stale || record_.loads_whole() || !history_.baselines.empty()) {
    table.gaps.push_back({history_.sealed_at, kNever});
  }
  return table;
}

bool HistorySealer::announced(const AnnouncedTable& table,
                              std::optional<std::chrono::system_clock::time_point> shown_at,
                              bool left_out) {
  announced_ = table.sealed != 0 && table.gaps == history_.gaps;
  if (shown_at || left_out) shown_at_ = shown_at;
  if (shown_at && table.kept_from == history_.kept_from && std::exchange(aged_, false)) {
    expiry_ = {nullptr, table.sealed, table.kept_from};
  }
  const bool in_snapshot = shown_at || (history_.in_snapshot && !left_out);
  return std::exchange(history_.in_snapshot, in_snapshot) != in_snapshot;
}

}  // namespace walferry
