#include "simulation.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace walferry {
namespace {

using postgres::Oid;

#ifdef __SANITIZE_ADDRESS__
constexpr unsigned kSchedules = 250;
#else
constexpr unsigned kSchedules = 10'000;
#endif

// WALFERRY_SEED runs one seed, with the product's log.
void for_each_seed(unsigned count, const std::function<void(Simulation&)>& run) {
  const char* chosen = secure_getenv("WALFERRY_SEED");
  log::configure(chosen == nullptr ? log::Level::kOff : log::Level::kDebug, log::Format::kText);
  const auto first = static_cast<unsigned>(chosen == nullptr ? 0 : std::stoi(chosen));
  for (unsigned seed = first; seed < first + (chosen == nullptr ? count : 1); ++seed) {
    SCOPED_TRACE(fmt::format("WALFERRY_SEED={}", seed));
    Simulation simulation(seed);
    run(simulation);
    if (testing::Test::HasFailure()) return;
  }
}

// With all forty keys; if it is partitioned, in four partitions.
Oid full_table(FakeSource& source, bool partitioned) {
  const Oid table = source.create_table(partitioned);
  for (int from = 0; partitioned && from < FakeSource::kKeys; from += 10)
    source.add_leaf(table, from);
  for (int key = 0; key < FakeSource::kKeys; ++key) source.write(table, key);
  source.commit(table);
  return table;
}

void write_rows(Simulation& all, Oid table) {
  for (int rows = 1 + all.world.below(3); rows > 0; --rows) {
    all.source.write(table, all.world.below(FakeSource::kKeys), all.world.one_in(3));
  }
}

void keep_partitions(Simulation& all, Oid table) {
  World& world = all.world;
  auto& leaves = all.source.now.tables.at(table).leaves;
  const int choice = leaves.size() < 2 ? 0 : world.below(6);
  if (choice < 3) {
    const int from = world.one_in(4) ? FakeSource::kDefault : 10 * world.below(4);
    all.source.add_leaf(table, from, world.one_in(2) ? 0 : world.below(10));
  } else if (choice < 5) {
    all.source.drop_leaf(table, world.any(leaves).first);
  } else {
    all.source.rewrite_leaf(table, world.any(leaves).first, world.one_in(2));
  }
}

void run_ddl(Simulation& all, Oid table) {
  FakeSource& source = all.source;
  const bool partitioned = source.now.tables.at(table).entry.entry.partitioned;
  if (partitioned && !all.world.one_in(3)) {
    keep_partitions(all, table);
    return;
  }
  switch (all.world.below(9)) {
    case 0: source.drop_column(table); break;
    case 1: source.rename_column(table); break;
    case 2: source.rewrite_values(table); break;
    case 3: source.truncate(table); break;
    case 4:
      source.rewrite_leaf(table, source.now.tables.at(table).leaves.begin()->first, false);
      break;
    case 5: partitioned ? source.truncate(table) : source.rename_table(table); break;
    default: source.add_column(table, all.world.one_in(2));
  }
}

void expect_exact(Simulation& all) {
  all.application = nullptr;
  all.world.fault_odds = 0;
  ASSERT_TRUE(all.catch_up());
  for (int late = 0; late < 50; ++late) all.destination.land_a_late_write();
  for (const auto& [table, unused] : all.source.now.tables) {
    EXPECT_EQ(all.copy_of(table), all.source.contents(table)) << all.name_of(table).text();
  }
}

TEST(Simulation, EndsExactAfterAnyScheduleOfFaultsAndDdl) {
  for_each_seed(kSchedules, [](Simulation& all) {
    World& world = all.world;
    std::vector<Oid> tables = {full_table(all.source, false), full_table(all.source, true)};
    all.config.load.tables_at_once = 1 + world.below(2);
    if (world.one_in(4)) all.config.stream.max_held_wal = 40;
    all.destination.declines = world.one_in(4);
    all.start();
    if (world.one_in(2)) {
      ASSERT_TRUE(all.catch_up());
    }
    world.fault_odds = world.one_in(4) ? 0 : 8 << world.below(4);
    all.application = [&, write_odds = 2 << world.below(3), ddl_odds = 3 << world.below(3)] {
      if (!world.one_in(write_odds)) return;
      all.source.settle();
      const Oid table = world.any(tables);
      if (world.one_in(ddl_odds)) run_ddl(all, table);
      if (!world.one_in(4)) write_rows(all, table);
      all.source.commit(table, world.one_in(3));
    };
    for (int steps = 300 + world.below(1200); steps > 0; --steps) {
      all.step();
      if (world.one_in(400)) all.start();
      if (world.one_in(2000)) all.monitor->requests.exchange({.resync_all = true});
      if (world.one_in(5000)) all.destination.drop_a_table();
    }
    // A table that has vanished from the destination is found at once by a new session.
    all.start();
    expect_exact(all);
  });
}

// As `walferry wait` would ask, again and again.
bool has_reached(SourceMonitor& monitor, std::uint64_t ticket) {
  const Clock::time_point until = Clock::now() + std::chrono::seconds(10);
  bool reached = monitor.waiters.with([&](Waiters& waiters) {
    waiters.last_ticket = ticket;
    waiters.until = until;
    return waiters.looked_ticket >= ticket;
  });
  for (const auto& [key, table] : monitor.tables.get()) {
    table->with([&](TableStatus& status) {
      status.awaited_ticket = ticket;
      status.awaited_until = until;
      reached = reached && status.reached_ticket >= ticket;
    });
  }
  return reached;
}

TEST(Simulation, AWaitEndsOnlyOnceReadersHaveAllThatCameBefore) {
  for_each_seed(kSchedules / 5, [](Simulation& all) {
    World& world = all.world;
    std::vector<Oid> tables = {full_table(all.source, false), full_table(all.source, true)};
    all.destination.declines = world.one_in(4);
    all.start();
    for (std::uint64_t ticket = 1; ticket <= 4; ++ticket) {
      for (int commits = 1 + world.below(4); commits > 0; --commits) {
        for (int steps = world.below(60); steps > 0; --steps) all.step();
        all.source.settle();
        const Oid table = world.any(tables);
        if (world.one_in(2)) run_ddl(all, table);
        if (!world.one_in(4)) write_rows(all, table);
        all.source.commit(table);
      }
      all.source.settle();
      ASSERT_TRUE(all.run_until([&] {
        if (world.one_in(1000)) all.start();
        return has_reached(*all.monitor, ticket);
      }));
      for (const Oid table : tables) ASSERT_EQ(all.copy_of(table), all.source.contents(table));
    }
  });
}

constexpr unsigned kFew = kSchedules / 50;

TEST(Simulation, PartitionUpkeepReadsOnlyThatPartition) {
  for_each_seed(kFew, [](Simulation& all) {
    const Oid table = full_table(all.source, true);
    all.start();
    ASSERT_TRUE(all.catch_up());
    for (int round = 0; round < 5; ++round) {
      const std::uint64_t before = all.status_of(table).rows_loaded;
      keep_partitions(all, table);
      all.source.commit(table);
      expect_exact(all);
      EXPECT_LE(all.status_of(table).rows_loaded - before, 10U);
    }
    EXPECT_EQ(all.destination.creates, 1);
  });
}

TEST(Simulation, ALoadGoesOnThroughNewColumns) {
  for_each_seed(kFew, [](Simulation& all) {
    const Oid table = full_table(all.source, true);
    all.start();
    ASSERT_TRUE(all.run_until([&] { return all.status_of(table).rows_loaded > 0; }));
    for (int round = 0; round < 3; ++round) {
      all.source.add_column(table, all.world.one_in(2));
      all.source.write(table, round);
      all.source.commit(table);
      ASSERT_TRUE(all.run_until(
          [&] { return all.copy_of(table)[round] == all.source.contents(table)[round]; }));
    }
    expect_exact(all);
    EXPECT_EQ(all.status_of(table).loads, 1U);
  });
}

TEST(Simulation, ReadersNeverFindATruncatedAndRefilledTableShort) {
  for_each_seed(kFew, [](Simulation& all) {
    const Oid table = full_table(all.source, false);
    all.start();
    ASSERT_TRUE(all.catch_up());
    all.world.fault_odds = 20;
    for (int round = 0; round < 3; ++round) {
      all.source.truncate(table);
      for (int key = round; key < round + 20; ++key) all.source.write(table, key);
      all.source.commit(table);
    }
    ASSERT_TRUE(all.run_until([&] {
      EXPECT_GE(all.copy_of(table).size(), 20U);
      return testing::Test::HasFailure() || all.copy_of(table) == all.source.contents(table);
    }));
  });
}

TEST(Simulation, ATableInTroubleDelaysNoOtherAndIsNotLoadedAgain) {
  for_each_seed(kFew, [](Simulation& all) {
    const Oid refused = full_table(all.source, false);
    const Oid hanging = full_table(all.source, false);
    const Oid well = full_table(all.source, false);
    all.start();
    ASSERT_TRUE(all.catch_up());
    all.destination.refusing = {all.name_of(refused)};
    all.hanging = all.name_of(hanging).text() + "/";
    all.locked = {full_table(all.source, false)};
    for (const Oid table : {refused, hanging, well}) {
      all.source.add_column(table, false);
      all.source.write(table, 1);
      all.source.commit(table);
    }
    ASSERT_TRUE(all.run_until([&] { return all.copy_of(well) == all.source.contents(well); }));
    const auto long_after = fake_time + std::chrono::minutes(1);
    ASSERT_TRUE(all.run_until([&] { return fake_time > long_after; }));

    all.destination.refusing.clear();
    all.hanging.clear();
    all.locked.clear();
    expect_exact(all);
    EXPECT_EQ(all.destination.creates, 4);
  });
}

TEST(Simulation, ALoadWhoseDdlHangsGivesUpItsTurn) {
  for_each_seed(kFew, [](Simulation& all) {
    const Oid stuck = full_table(all.source, true);
    all.config.load.tables_at_once = 1;
    all.start();
    ASSERT_TRUE(all.run_until([&] { return all.status_of(stuck).rows_loaded > 0; }));
    all.hanging = all.name_of(stuck).text() + "/";
    all.source.rename_column(stuck);
    all.source.commit(stuck);
    const Oid next = full_table(all.source, false);
    ASSERT_TRUE(all.run_until([&] { return all.copy_of(next) == all.source.contents(next); }));
    all.hanging.clear();
    expect_exact(all);
  });
}

TEST(Simulation, ATableThatHoldsTooMuchWalLetsTheCheckpointGoOn) {
  for_each_seed(kFew, [](Simulation& all) {
    const Oid table = full_table(all.source, false);
    all.config.stream.max_held_wal = 1000;
    all.start();
    ASSERT_TRUE(all.catch_up());
    all.destination.refusing = {all.name_of(table)};
    all.source.write(table, 1);
    all.source.commit(table);
    all.source.end += 2000;
    const Lsn goal = all.source.end;
    ASSERT_TRUE(all.run_until([&] { return all.monitor->status.get().checkpoint >= goal; }));
    all.destination.refusing.clear();
    expect_exact(all);
  });
}

TEST(Simulation, ANewSessionAsksAboutAllTablesAtOnce) {
  for_each_seed(1, [](Simulation& all) {
    for (int count = 0; count < 30; ++count) full_table(all.source, false);
    all.start();
    ASSERT_TRUE(all.catch_up());
    const auto saved = fake_time + std::chrono::seconds(3);
    ASSERT_TRUE(all.run_until([&] { return fake_time > saved; }));
    all.start();
    all.destination.opens = 0;
    expect_exact(all);
    EXPECT_EQ(all.destination.opens, 1);
  });
}

}  // namespace
}  // namespace walferry
