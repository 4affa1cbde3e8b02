#include "pipeline/ledger.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>
#include <vector>

#include "pipeline/replay_check.h"

namespace walferry {
namespace {

using postgres::Commit;

TEST(Ledger, StaysAtTheOldestUnstoredTransaction) {
  Ledger ledger;
  ledger.begin({100, 1, 0});
  const Ledger::Hold first = ledger.hold(nullptr);
  ledger.commit(110, true);
  ledger.begin({200, 2, 0});
  const Ledger::Hold second = ledger.hold(&ledger);
  ledger.commit(210, true);
  ledger.keepalive(300);

  EXPECT_EQ(ledger.stored(), (Position{100, std::nullopt}));
  EXPECT_EQ(ledger.stored_for(&ledger), 200U);
  ledger.release(second);
  EXPECT_EQ(ledger.stored().lsn, 100U);
  EXPECT_EQ(ledger.stored_for(&ledger), 300U);
  ledger.release(first);
  EXPECT_EQ(ledger.stored(), (Position{300, Commit{200, 2, 0}}));
}

TEST(Ledger, NeverPassesHalfACommit) {
  Ledger ledger;
  ledger.begin({100, 1, 0});
  ledger.release(ledger.hold(nullptr));
  ledger.keepalive(500);
  EXPECT_EQ(ledger.stored().lsn, 100U);
}

TEST(Ledger, DoesNotFollowASlotThatACrashMovedBack) {
  Ledger ledger;
  ledger.reset({500, Commit{400, 4, 0}});
  ledger.keepalive(100);
  ledger.begin({200, 2, 0});
  ledger.commit(210, false);
  EXPECT_EQ(ledger.stored(), (Position{500, Commit{400, 4, 0}}));
}

// A source, a reader and a destination that stores writes in any order, with crashes of both ends.
class Simulation {
 public:
  Simulation(unsigned seed, bool confirm_on_receipt)
      : random_(seed), confirm_on_receipt_(confirm_on_receipt) {
    // With no other records in between, a commit's LSN is the end of the one before.
    for (Lsn lsn = 10; log_.size() < 20; lsn += kCommitSize + (random_() % 2)) {
      log_.push_back({lsn, static_cast<postgres::Xid>(log_.size()), 0});
    }
    restart();
  }

  // Returns whether every row arrived.
  bool run() {
    for (int step = 0; step < 150; ++step) {
      const auto choice = random_() % 20;
      if (choice < 9) receive();
      if (choice >= 9 && choice < 15) store_one();
      if (choice >= 15 && choice < 19) checkpoint();
      if (choice == 19) crash();
    }
    while (next_ < log_.size()) receive();
    while (!in_flight_.empty()) store_one();
    return stored_.size() == log_.size() * kRows;
  }

 private:
  static constexpr Lsn kCommitSize = 5;
  static constexpr std::size_t kRows = 2;
  using RowId = std::pair<Lsn, std::size_t>;

  void restart() {
    in_flight_.clear();
    ledger_.reset(checkpoint_);
    resumed_at_ = checkpoint_.lsn;
    check_ = ReplayCheck(checkpoint_, slot_, std::nullopt);
    next_ = static_cast<std::size_t>(
        std::ranges::count_if(log_, [&](const Commit& commit) { return commit.lsn < slot_; }));
    row_ = 0;
  }

  void crash() {
    if (random_() % 2 == 0) slot_ = slot_on_disk_;
    restart();
  }

  void receive() {
    if (next_ == log_.size()) return;
    const Commit& commit = log_[next_];
    const bool is_new = commit.lsn >= resumed_at_;
    if (row_ == 0) {
      ledger_.keepalive(commit.lsn);
      ledger_.begin(commit);
      check_.reached(commit.lsn);
      check_.saw(commit);
    }
    if (is_new) in_flight_.emplace_back(ledger_.hold(nullptr), RowId{commit.lsn, row_});
    if (++row_ < kRows) return;
    ledger_.commit(commit.lsn + kCommitSize, is_new);
    row_ = 0;
    ++next_;
  }

  void store_one() {
    if (in_flight_.empty()) return;
    std::swap(in_flight_[random_() % in_flight_.size()], in_flight_.back());
    stored_.insert(in_flight_.back().second);
    ledger_.release(in_flight_.back().first);
    in_flight_.pop_back();
  }

  void checkpoint() {
    if (!check_.passed()) return;
    checkpoint_ = confirm_on_receipt_ ? ledger_.received() : ledger_.stored();
    if (random_() % 2 == 0) slot_ = checkpoint_.lsn;
    if (random_() % 4 == 0) slot_on_disk_ = slot_;
  }

  std::mt19937 random_;
  bool confirm_on_receipt_;
  std::vector<Commit> log_;
  Lsn slot_ = 0;
  Lsn slot_on_disk_ = 0;
  Position checkpoint_;
  Ledger ledger_;
  ReplayCheck check_{{}, 0, std::nullopt};
  Lsn resumed_at_ = 0;
  std::size_t next_ = 0;
  std::size_t row_ = 0;
  std::vector<std::pair<Ledger::Hold, RowId>> in_flight_;
  std::set<RowId> stored_;
};

TEST(Ledger, NoScheduleOfCrashesLosesARowOrLooksLikeAGap) {
  for (unsigned seed = 0; seed < 5000; ++seed) {
    ASSERT_TRUE(Simulation(seed, false).run()) << "seed " << seed;
  }
}

TEST(Ledger, TheSimulationCatchesConfirmingOnReceipt) {
  int losses = 0;
  for (unsigned seed = 0; seed < 100; ++seed) losses += Simulation(seed, true).run() ? 0 : 1;
  EXPECT_GT(losses, 50);
}

}  // namespace
}  // namespace walferry
