#include "verify/digest_join.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace walferry::verify {
namespace {

using Side = DigestJoin::Side;
// Each key's number of rows in the source and in the destination.
using Found = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;

Found drain(DigestJoin& join) {
  Found found;
  EXPECT_TRUE(join.drain([&](const Mismatch& mismatch) {
    return found.try_emplace(mismatch.key, mismatch.source.rows, mismatch.stored.rows).second;
  }));
  return found;
}

TEST(DigestJoin, FindsTheSameKeysHoweverLittleMemoryItHas) {
  for (const std::size_t limit : {std::size_t{1} << 26, std::size_t{4096}}) {
    SpoolSpace space{limit, testing::TempDir()};
    DigestJoin join(space, limit);
    DigestSieve sieve(space, limit);
    std::mt19937_64 random(1);
    std::map<Side, std::pair<std::vector<RowDigest>, KeyList>> gathered;
    for (int id = 1; id <= 100'000; ++id) {
      const RowDigest digest{random(), random()};
      const std::string key = std::to_string(id);
      const auto add = [&](Side side, RowDigest row) {
        join.add(side, row, key);
        gathered[side].first.push_back(row);
        gathered[side].second.add(key);
      };
      if (id != 1) add(Side::kSource, digest);
      if (id != 2) add(Side::kDestination, {digest.key, digest.row + (id == 3 ? 1 : 0)});
      if (id == 4) add(Side::kDestination, digest);
      if (id == 90'001) add(Side::kSource, digest);
      if (id % 250 != 0) continue;
      for (const auto& [side, rows] : std::exchange(gathered, {})) {
        sieve.add(side, rows.first, rows.second);
      }
    }
    const Found expected = {
        {"1", {0, 1}}, {"2", {1, 0}}, {"3", {1, 1}}, {"4", {1, 2}}, {"90001", {2, 1}}};
    EXPECT_EQ(drain(join), expected);
    DigestJoin sifted(space, limit);
    sieve.pass_to(sifted);
    EXPECT_EQ(drain(sifted), expected);
  }
}

TEST(DigestJoin, KeysWhoseHashesCollideAgreeInAnyOrder) {
  SpoolSpace space{0, testing::TempDir()};
  DigestJoin join(space, 1);
  join.add(Side::kSource, {7, 100}, "a");
  join.add(Side::kSource, {7, 200}, "b");
  join.add(Side::kDestination, {7, 200}, "b");
  join.add(Side::kDestination, {7, 100}, "a");
  EXPECT_EQ(drain(join), Found{});
}

TEST(DigestJoin, StopsWhenAskedTo) {
  SpoolSpace space{0, testing::TempDir()};
  DigestJoin join(space, 4096);
  join.add(Side::kSource, {1, 1}, "a");
  join.add(Side::kSource, {2, 2}, "b");
  int visits = 0;
  EXPECT_FALSE(join.drain([&](const Mismatch&) { return ++visits == 0; }));
  EXPECT_EQ(visits, 1);
}

}  // namespace
}  // namespace walferry::verify
