#include "bigquery/client/call_pool.h"

#include <gmock/gmock.h>

#include <set>
#include <string>
#include <vector>

namespace walferry::bigquery {
namespace {

struct FakeCall {
  std::size_t backlog = 0;
  bool ended = false;

  [[nodiscard]] bool has_ended() const { return ended; }
};

class Pool : public testing::Test {
 protected:
  static constexpr std::size_t kMegabyte = std::size_t{1} << 20;

  // The pool alone keeps a call open, so the result lasts only as long as it does.
  FakeCall* send(int table, bool bulk, std::size_t bytes = kMegabyte) {
    const AppendRoute route{std::to_string(table), {}, identity_, bulk};
    const auto open = [this](bool /*spare*/) {
      auto call = std::make_shared<FakeCall>();
      calls_.emplace_back(call);
      return call;
    };
    return pool_.choose(route, bytes, now_, open).get();
  }
  void answer_all() {
    for (const auto& each : calls_) {
      if (const auto call = each.lock()) call->backlog = 0;
    }
  }
  [[nodiscard]] std::size_t open() const {
    return calls_.size() - std::ranges::count_if(calls_, &std::weak_ptr<FakeCall>::expired);
  }

  CallPool<FakeCall> pool_;
  std::vector<std::weak_ptr<FakeCall>> calls_;
  Identity identity_{"first"};
  Clock::time_point now_ = Clock::now();
};

TEST_F(Pool, ALoadIsSpreadEvenlyAndLeavesTheStreamItsCall) {
  FakeCall* const live = send(1, false);
  answer_all();
  std::set<FakeCall*> used;
  for (std::size_t request = 0; request < 3 * kSpareCallsPerTable; ++request) {
    used.insert(send(1, true));
  }
  EXPECT_EQ(used.size(), kSpareCallsPerTable);
  for (const FakeCall* call : used) EXPECT_EQ(call->backlog, 3 * kMegabyte);
  EXPECT_EQ(live->backlog, 0);
  EXPECT_EQ(send(1, false), live);
}

TEST_F(Pool, LiveChangesTakeMoreCallsOnlyForABacklog) {
  for (int request = 0; request < 100; ++request) send(1, false, 1000);
  EXPECT_EQ(open(), 1);
  for (int request = 0; request < 8; ++request) send(1, false, 8 * kMegabyte);
  EXPECT_EQ(open(), 8);
}

TEST_F(Pool, ThousandsOfTablesStayWithinTheQuota) {
  const FakeCall* const busy = send(0, false);
  for (int table = 1; table <= 2000; ++table) send(table, false)->backlog = 0;
  EXPECT_EQ(open(), kMostCalls);
  EXPECT_EQ(send(0, false), busy);
  EXPECT_EQ(calls_.size(), 2001);
}

TEST_F(Pool, LoadsShareTheSpareCallsAndEachGetsOne) {
  for (int table = 0; table < 6; ++table) {
    for (int request = 0; request < 20; ++request) send(table, true);
  }
  EXPECT_EQ(open(), kMostSpareCalls + 2);
  answer_all();
  std::set<FakeCall*> used;
  for (int request = 0; request < 20; ++request) used.insert(send(6, true));
  EXPECT_EQ(used.size(), kSpareCallsPerTable);
  EXPECT_LE(open(), kMostSpareCalls + 2);
}

TEST_F(Pool, ASpentQuotaHalvesTheCallsForAWhile) {
  const auto write_to_all = [this] {
    for (int table = 0; table < 40; ++table) send(table, false)->backlog = 0;
  };
  write_to_all();
  pool_.back_off(now_);
  write_to_all();
  EXPECT_EQ(open(), 20);
  now_ += std::chrono::minutes(1);
  write_to_all();
  EXPECT_EQ(open(), 40);
}

TEST_F(Pool, CallsThatAreIdleEndedOrAnothersAreClosed) {
  send(1, true);
  send(1, false);
  send(2, false)->ended = true;
  answer_all();
  now_ += std::chrono::minutes(1);
  send(1, false);
  EXPECT_EQ(open(), 1);
  EXPECT_EQ(calls_.size(), 3);
  identity_.token = "second";
  send(1, false);
  EXPECT_EQ(open(), 1);
  EXPECT_EQ(calls_.size(), 4);
}

}  // namespace
}  // namespace walferry::bigquery
