#include "state/record.h"

#include <gtest/gtest.h>

#include "recovery/lineage.h"
#include "state/idle_position.h"

namespace walferry {
namespace {

constexpr postgres::Commit kLast{400, 4, 44};
const Position kCheckpoint{500, kLast};

TEST(ReplayCheck, PassesOnceTheLastCommitHasComeAgain) {
  ReplayCheck check(kCheckpoint, 100, std::nullopt);
  check.saw({200, 2, 22});
  check.reached(400);
  check.saw(kLast);
  EXPECT_FALSE(check.passed());
  check.reached(500);
  EXPECT_TRUE(check.passed());
}

TEST(ReplayCheck, ExpectsNothingOfASlotAtTheCheckpoint) {
  EXPECT_TRUE(ReplayCheck(kCheckpoint, 500, kLast).passed());
}

TEST(ReplayCheck, SeesThatAnotherHistoryIsReplayed) {
  EXPECT_THROW(ReplayCheck(kCheckpoint, 100, std::nullopt).reached(401), Gap);
  EXPECT_THROW(ReplayCheck(kCheckpoint, 100, std::nullopt).saw({400, 4, 45}), Gap);
  // The checkpoint says that nothing was committed here.
  EXPECT_THROW(ReplayCheck(kCheckpoint, 410, std::nullopt).saw({450, 5, 55}), Gap);
  // This process had received a commit past the checkpoint.
  EXPECT_THROW(ReplayCheck(kCheckpoint, 500, postgres::Commit{600, 6, 66}).reached(700), Gap);
}

TEST(ReplayCheck, ExpectsTheNewestStoredCommit) {
  const ReplayCheck expecting(kCheckpoint, 500, std::nullopt, UnprovenCommit{600, 66});
  EXPECT_FALSE(expecting.passed());
  EXPECT_THROW(ReplayCheck(expecting).reached(601), Gap);
  // At the same position, but made after the server had started again.
  EXPECT_THROW(ReplayCheck(expecting).saw({600, 6, 67}), Gap);
  ReplayCheck check = expecting;
  check.saw({600, 6, 60});
  EXPECT_TRUE(check.passed());
}

Checkpoint on_timeline_one() {
  return {"7", 1, kCheckpoint, 520};
}

postgres::Slot slot_at(Lsn confirmed) {
  return {.usable_here = true, .confirmed = confirmed};
}

TEST(IdleSlot, StaysWithinAStepOfTheStreamAndNeverPassesIt) {
  for (Lsn reached = 0; reached < 4 * kIdleStep; reached += 8) {
    const Lsn position = idle_position(500, reached);
    ASSERT_TRUE(position == 500 || (position < reached && has_idled(500, position)));
    ASSERT_GT(position + kIdleStep, reached);
    // Any record starts at such a position.
    ASSERT_FALSE(has_idled(500, reached));
  }
}

TEST(IdleSlot, ContinuesOnlyFromItsOwnCheckpoint) {
  const postgres::Slot slot = slot_at(idle_position(500, Lsn{1} << 40));
  // A later release must find the slots that this one has left.
  EXPECT_EQ(slot.confirmed % kIdleStep, 4455U);
  EXPECT_NO_THROW(check_slot(on_timeline_one(), "s", slot));
  // As after the destination is restored from a backup, also to whole segments earlier.
  for (const Lsn other : {Lsn{492}, Lsn{508}, Lsn{500} + (1 << 24)}) {
    EXPECT_THROW(check_slot(Checkpoint{.position = {other}}, "s", slot), Gap);
  }
}

TEST(IdleSlot, MayReplayCommitsThatItHasPassed) {
  Checkpoint checkpoint = on_timeline_one();
  follow_idle_slot(checkpoint, slot_at(idle_position(500, 4 * kIdleStep)));
  EXPECT_GT(checkpoint.position.lsn, 3 * kIdleStep);
  EXPECT_NO_THROW(ReplayCheck(checkpoint.position, 410, std::nullopt).saw({600, 6, 66}));
  EXPECT_THROW(ReplayCheck(checkpoint.position, 410, std::nullopt).saw({450, 5, 55}), Gap);
}

HistoryQuestions answers(std::optional<Lsn> fork, Lsn newest_stored) {
  return {[=] { return fork; }, [=] { return newest_stored; }};
}

TEST(Lineage, AFailoverThatLostNothingContinues) {
  EXPECT_NO_THROW(check_history(on_timeline_one(), {"7", 2, 900}, answers(600, 600)));
}

TEST(Lineage, AHistoryThatLacksAnythingReplicatedIsAGap) {
  const Checkpoint checkpoint = on_timeline_one();
  EXPECT_THROW(check_history(checkpoint, {"8", 1, 900}, {}), Gap);
  EXPECT_THROW(check_history(checkpoint, {"7", 1, 510}, {}), Gap);
  EXPECT_THROW(check_history(checkpoint, {"7", 2, 900}, answers(std::nullopt, 0)), Gap);
  EXPECT_THROW(check_history(checkpoint, {"7", 2, 900}, answers(510, 0)), Gap);
  EXPECT_THROW(check_history(checkpoint, {"7", 2, 900}, answers(600, 601)), Gap);
}

TEST(Lineage, ARecoveryMustReachWhatWasReadFromTables) {
  Checkpoint checkpoint = on_timeline_one();
  checkpoint.server = {.started = 1};
  const auto check = [&](Lsn horizon, std::optional<Lsn> recovered, std::int64_t started = 2) {
    checkpoint.read_horizon = horizon;
    check_recovery(checkpoint, {"7", 1, 9000, {started}}, [=] { return recovered; });
  };
  EXPECT_THROW(check(520, 512), Gap);
  EXPECT_NO_THROW(check(520, 520));
  EXPECT_NO_THROW(check(520, std::nullopt));
  EXPECT_NO_THROW(check(520, 512, 1)) << "the reads came after that recovery";
  EXPECT_NO_THROW(check(8192 + 24, 8192)) << "only a page's header lies between";
}

TEST(Lineage, TheLogMustReachTheNewestStoredCommit) {
  Checkpoint checkpoint = on_timeline_one();
  checkpoint.unproven = UnprovenCommit{600, 66};
  EXPECT_THROW(check_history(checkpoint, {"7", 1, 600}, {}), Gap);
  EXPECT_NO_THROW(check_history(checkpoint, {"7", 1, 640}, {}));
}

TEST(Lineage, AStandbyMayHaveBeenReadPastItsPromotion) {
  Checkpoint checkpoint = on_timeline_one();
  checkpoint.server = postgres::ServerRun{1, true};
  EXPECT_NO_THROW(check_history(checkpoint, {"7", 2, 900}, answers(300, 600)));
  EXPECT_THROW(check_history(checkpoint, {"7", 2, 900}, answers(std::nullopt, 0)), Gap);
}

TEST(Lineage, TheSlotMustBeThereValidAndNotAhead) {
  const auto slot = [](Lsn confirmed, bool invalidated) {
    return postgres::Slot{true, false, invalidated, 0, confirmed};
  };
  EXPECT_NO_THROW(check_slot(std::nullopt, "s", std::nullopt));
  EXPECT_NO_THROW(check_slot(Checkpoint{}, "s", slot(900, false)));
  EXPECT_NO_THROW(check_slot(on_timeline_one(), "s", slot(500, false)));
  EXPECT_THROW(check_slot(on_timeline_one(), "s", slot(501, false)), Gap);
  EXPECT_THROW(check_slot(on_timeline_one(), "s", slot(500, true)), Gap);
  EXPECT_THROW(check_slot(on_timeline_one(), "s", std::nullopt), Gap);
  EXPECT_THROW(check_slot(std::nullopt, "s", slot(500, false)), Gap);
}

}  // namespace
}  // namespace walferry
