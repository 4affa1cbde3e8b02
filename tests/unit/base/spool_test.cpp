#include "base/spool.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>
#include <vector>

#include "base/error.h"

namespace walferry {
namespace {

using Records = std::vector<std::pair<std::uint64_t, std::string>>;

TEST(Spool, GivesBackRecordsOfAnySizeWithinItsMemory) {
  constexpr std::array<std::size_t, 5> kSizes = {0, 7, 300, 70'000, 600'000};
  constexpr std::size_t kWriteBuffer = 256 << 10;
  for (const std::size_t limit : {0U, 1U << 20, 1U << 30}) {
    std::mt19937 random(limit);
    SpoolSpace space{limit, testing::TempDir()};
    Records written;
    Records read;
    {
      Spool spool(space);
      for (std::uint64_t tag = 0; tag < 100; ++tag) {
        written.emplace_back(
            tag, std::string(kSizes.at(random() % kSizes.size()), static_cast<char>(tag)));
        spool.append(tag, written.back().second);
        ASSERT_LE(space.memory_used, limit + kWriteBuffer);
      }
      spool.replay(
          [&](std::uint64_t tag, std::string_view record) { read.emplace_back(tag, record); });
    }
    EXPECT_TRUE(read == written) << "with a limit of " << limit;
    EXPECT_EQ(space.memory_used, 0U);
  }
}

TEST(Spool, NamesTheFolderAndTheSettingWhenItCannotWrite) {
  SpoolSpace space{0, testing::TempDir() + "/no such folder"};
  Spool spool(space);
  try {
    spool.append(0, std::string(1 << 20, 'x'));
    FAIL() << "it was accepted";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("no such folder"), std::string::npos);
    EXPECT_NE(std::string(error.what()).find("stream.spool_directory"), std::string::npos);
  }
}

}  // namespace
}  // namespace walferry
