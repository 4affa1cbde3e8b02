// Drives the real AckTracker, ReplayCheck and TableChannel through seeded schedules of crashes, with the
// session's steps around them in miniature.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "write/chunk.h"
#include "state/ack_tracker.h"
#include "recovery/replay_check.h"

namespace walferry {
namespace {

enum class Mistake : std::uint8_t {
  kNone,
  kConfirmOnReceipt,
  kTruncateHoldsNothing,
  kCheckpointBeforeTableState,
  kAlterWithoutDraining,
};

class Simulation {
 public:
  Simulation(unsigned seed, Mistake mistake) : random_(seed), mistake_(mistake) {
    // With no other records in between, a commit's LSN is the end of the one before.
    for (Lsn lsn = 10; log_.size() < kCommits; lsn += kCommitSize + (random_() % 2)) {
      Transaction& transaction = log_.emplace_back();
      transaction.commit = {lsn, static_cast<postgres::Xid>(log_.size()), 0};
      for (Lsn change = 1; change <= 2; ++change) {
        const auto choice = random_() % 20;
        Kind kind = choice < 6 ? Kind::kDelete : Kind::kUpsert;
        if (choice < 2) kind = Kind::kTruncate;
        transaction.changes.push_back({kind, random_() % 12, Version::at(0, lsn, change)});
      }
    }
    restart();
  }

  // Returns whether the copy ends up equal to the source, with no checkpoint having passed a change
  // that was not stored, and no write having met another layout.
  bool run() {
    const std::vector<std::function<void()>> steps = {
        [this] { receive(); },
        [this] { begin_a_write(); },
        [this] { end_a_write(); },
        [this] { take_truncations(); },
        [this] { save(random_() % 4 == 0); },
        [this] { pass_the_barrier(); },
        [this] { land_a_late_write(); },
        [this] { ++source_layout_; },
        [this] { crash(); },
    };
    // Each seed has its own speeds, so that any step may lag far behind the others.
    std::vector<std::size_t> lots;
    for (std::size_t step = 0; step < steps.size(); ++step) {
      const bool mishap = step + 2 >= steps.size();
      lots.insert(lots.end(), std::size_t{1} << (random_() % (mishap ? 2 : 6)), step);
    }
    for (int turn = 0; turn < 600; ++turn) steps[lots[random_() % lots.size()]]();

    while (next_ < log_.size()) receive();
    take_truncations();
    while (!writing_.empty()) end_a_write();
    pass_the_barrier();
    while (!waiting_.empty()) begin_a_write();
    while (!writing_.empty()) end_a_write();
    while (!late_.empty()) land_a_late_write();
    return !misfit_ && !overtaken_ && copy() == source();
  }

 private:
  static constexpr std::size_t kCommits = 20;
  static constexpr Lsn kCommitSize = 5;

  enum class Kind : std::uint8_t { kUpsert, kDelete, kTruncate };
  struct Change {
    Kind kind = Kind::kUpsert;
    std::size_t key = 0;
    Version version;
  };
  struct Transaction {
    postgres::Commit commit;
    std::vector<Change> changes;
  };
  struct Pending {
    Change change;
    PendingAck hold = 0;
    std::unique_ptr<TableChannel::Pass> pass;
  };
  using Rows = std::map<std::size_t, Version>;

  [[nodiscard]] Rows source() const {
    Rows rows;
    for (const Transaction& transaction : log_) {
      for (const Change& change : transaction.changes) {
        if (change.kind == Kind::kUpsert) rows[change.key] = change.version;
        if (change.kind == Kind::kDelete) rows.erase(change.key);
        if (change.kind == Kind::kTruncate) rows.clear();
      }
    }
    return rows;
  }

  [[nodiscard]] Rows copy() const {
    Rows rows;
    for (const auto& [key, change] : table_) {
      if (change.kind == Kind::kUpsert && change.version >= view_floor_) rows[key] = change.version;
    }
    return rows;
  }

  [[nodiscard]] bool is_stored(const Change& change) const {
    if (change.kind == Kind::kTruncate) return change.version <= stored_floor_;
    const auto row = table_.find(change.key);
    return row != table_.end() && change.version <= row->second.version;
  }

  [[nodiscard]] bool stored_up_to_the_checkpoint() const {
    return std::ranges::all_of(log_, [this](const Transaction& transaction) {
      return transaction.commit.lsn >= checkpoint_.lsn ||
             std::ranges::all_of(transaction.changes,
                                 [this](const Change& change) { return is_stored(change); });
    });
  }

  void restart() {
    waiting_.clear();
    writing_.clear();
    truncations_.clear();
    floor_ = stored_floor_;
    channel_ = std::make_shared<TableChannel>(link_, nullptr, TableRecord{}, std::make_shared<OverlayRoom>());
    acks().reset(checkpoint_);
    resumed_at_ = checkpoint_.lsn;
    check_ = ReplayCheck(checkpoint_, slot_, std::nullopt);
    next_ = static_cast<std::size_t>(std::ranges::count_if(
        log_, [&](const Transaction& transaction) { return transaction.commit.lsn < slot_; }));
    next_change_ = 0;
  }

  void crash() {
    if (random_() % 2 == 0) slot_ = slot_on_disk_;
    for (const Pending& write : writing_) {
      if (random_() % 2 == 0) late_.push_back(write.change);
    }
    restart();
  }

  void receive() {
    if (next_ == log_.size()) return;
    const auto& [commit, changes] = log_[next_];
    const bool is_new = commit.lsn >= resumed_at_;
    if (next_change_ == 0) {
      acks().keepalive(commit.lsn);
      acks().begin(commit);
      check_.reached(commit.lsn);
      check_.saw(commit);
    }
    if (is_new) route(changes[next_change_]);
    if (++next_change_ < changes.size()) return;
    acks().commit(commit.lsn + kCommitSize, is_new);
    check_.reached(commit.lsn + kCommitSize);
    next_change_ = 0;
    ++next_;
  }

  void route(const Change& change) {
    const PendingAck hold = acks().hold(nullptr);
    const bool truncates = change.kind == Kind::kTruncate;
    (truncates ? truncations_ : waiting_).push_back({change, hold, nullptr});
    if (truncates && mistake_ == Mistake::kTruncateHoldsNothing) acks().release(hold);
  }

  void take_truncations() {
    for (const Pending& truncation : std::exchange(truncations_, {})) {
      floor_ = std::max(floor_, truncation.change.version);
      acks().release(truncation.hold);
    }
  }

  Pending take_any(std::vector<Pending>& from) {
    std::swap(from[random_() % from.size()], from.back());
    Pending taken = std::move(from.back());
    from.pop_back();
    return taken;
  }

  void begin_a_write() {
    std::unique_ptr<TableChannel::Pass> pass = TableChannel::enter(channel_);
    if (!pass || waiting_.empty()) return;
    writing_.emplace_back(take_any(waiting_)).pass = std::move(pass);
  }

  void end_a_write() {
    if (writing_.empty()) return;
    const Pending write = take_any(writing_);
    misfit_ = misfit_ || write.pass->target().id() != std::to_string(table_layout_);
    store(write.change);
    acks().release(write.hold);
  }

  void land_a_late_write() {
    if (late_.empty()) return;
    store(late_.front());
    late_.pop_front();
  }

  void store(const Change& change) {
    Change& stored = table_[change.key];
    if (change.version > stored.version) stored = change;
  }

  // A write of the state that is cut short stores a leading part.
  void save(bool cut_short) {
    Position position = checkpoint_;
    if (check_.passed()) {
      position = mistake_ == Mistake::kConfirmOnReceipt ? acks().received() : acks().stored();
    }
    const bool checkpoint_first = mistake_ == Mistake::kCheckpointBeforeTableState;
    if (!cut_short || !checkpoint_first) stored_floor_ = floor_;
    if (!cut_short || checkpoint_first) checkpoint_ = position;
    overtaken_ = overtaken_ || !stored_up_to_the_checkpoint();
    if (cut_short) {
      crash();
      return;
    }
    if (random_() % 2 == 0) slot_ = checkpoint_.lsn;
    if (random_() % 4 == 0) slot_on_disk_ = slot_;
  }

  // DDL and a new floor: drain the writers, record, apply, go on. Rows keep their holds meanwhile.
  void pass_the_barrier() {
    if (channel_->is_open() && table_layout_ == source_layout_ && view_floor_ == floor_) return;
    if (!channel_->close() && mistake_ != Mistake::kAlterWithoutDraining) return;
    save(false);
    table_layout_ = source_layout_;
    view_floor_ = floor_;
    channel_->open(std::make_shared<Target>(TableSpec{}, std::to_string(table_layout_)));
  }

  [[nodiscard]] AckTracker& acks() const { return *link_->acks; }

  std::mt19937 random_;
  const Mistake mistake_;

  // The source.
  std::vector<Transaction> log_;
  int source_layout_ = 0;
  Lsn slot_ = 0;
  Lsn slot_on_disk_ = 0;

  // The destination, and what a process that has crashed still has on the way there.
  std::map<std::size_t, Change> table_;
  int table_layout_ = 0;
  Version view_floor_;
  Version stored_floor_;
  Position checkpoint_;
  std::deque<Change> late_;
  bool misfit_ = false;
  bool overtaken_ = false;

  // The process.
  const std::shared_ptr<SourceLink> link_ =
      std::make_shared<SourceLink>("src", postgres::Endpoint{}, std::make_shared<SourceMonitor>());
  std::shared_ptr<TableChannel> channel_;
  ReplayCheck check_{{}, 0, std::nullopt};
  Version floor_;
  Lsn resumed_at_ = 0;
  std::size_t next_ = 0;
  std::size_t next_change_ = 0;
  std::vector<Pending> waiting_;
  std::vector<Pending> writing_;
  std::vector<Pending> truncations_;
};

constexpr unsigned kSeeds = 5000;

TEST(Simulation, NoScheduleLosesARowOrLooksLikeAGap) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    ASSERT_TRUE(Simulation(seed, Mistake::kNone).run()) << "seed " << seed;
  }
}

TEST(Simulation, CatchesEachMistake) {
  for (const Mistake mistake :
       {Mistake::kConfirmOnReceipt, Mistake::kTruncateHoldsNothing,
        Mistake::kCheckpointBeforeTableState, Mistake::kAlterWithoutDraining}) {
    int caught = 0;
    for (unsigned seed = 0; seed < kSeeds; ++seed)
      caught += Simulation(seed, mistake).run() ? 0 : 1;
    const std::string name = "mistake_" + std::to_string(static_cast<int>(mistake));
    RecordProperty(name, caught);
    EXPECT_GE(caught, 10) << name;
  }
}

}  // namespace
}  // namespace walferry
