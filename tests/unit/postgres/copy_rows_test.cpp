#include "postgres/client/copy_rows.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <string>
#include <vector>

#include "postgres/client/wire.h"

namespace walferry::postgres {
namespace {

constexpr std::size_t kRoom = CopyRowBuffer::kBytes;

std::string text_row(std::size_t size) {
  return std::string(size - 1, 'x') + '\n';
}

// Of `size` bytes, with a NULL last. Its value is line breaks, which mean nothing here.
std::string binary_row(std::size_t size) {
  constexpr std::size_t kFraming = 10;
  std::string row;
  append_number(row, std::uint16_t{2});
  append_number(row, static_cast<std::uint32_t>(size - kFraming));
  row.append(size - kFraming, '\n');
  append_number(row, kNullLength);
  return row;
}

// Serves messages as libpq does, with nothing to give after each `burst` of them.
std::vector<std::string> gather(bool binary, const std::vector<std::string>& messages,
                                std::size_t burst) {
  std::deque<std::string_view> left(messages.begin(), messages.end());
  std::size_t in_burst = 0;
  const auto read = [&](char* into, int room) {
    if (left.empty()) return -1;
    if (in_burst == burst) return static_cast<int>(in_burst = 0);
    const std::size_t size = left.front().copy(into, static_cast<std::size_t>(room));
    left.front().remove_prefix(size);
    if (left.front().empty()) {
      left.pop_front();
      ++in_burst;
    }
    return static_cast<int>(size);
  };
  std::vector<std::string> gathered;
  const auto keep = [&](CopyRows rows) {
    gathered.insert(gathered.end(), rows.begin(), rows.end());
  };
  CopyRowBuffer buffer(binary);
  while (buffer.drain(read, keep) == 0) continue;
  return gathered;
}

TEST(CopyRows, ARowThatJustFillsTheRoomIsNeitherCutNorJoined) {
  for (const bool binary : {false, true}) {
    const auto row = binary ? binary_row : text_row;
    for (const std::size_t room : {kRoom - 100, kRoom, 5 * kRoom, 9 * kRoom}) {
      for (std::size_t size = room - 6; size <= room + 6; ++size) {
        const std::vector messages = {row(size), row(100), row(size), row(20)};
        EXPECT_TRUE(gather(binary, messages, 10) == messages) << size << (binary ? " binary" : "");
      }
    }
  }
}

TEST(CopyRows, TheFirstBinaryMessageHasTheHeaderToo) {
  for (std::size_t size = kRoom - 6; size <= kRoom + 6; ++size) {
    const std::vector<std::string> messages = {
        std::string(kCopyHeader) + binary_row(size - kCopyHeader.size()), "\xFF\xFF"};
    EXPECT_TRUE(gather(true, messages, 10) == messages) << size;
  }
}

TEST(CopyRows, RowsOfAnySizeArriveAsTheyWereSent) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const bool binary = seed % 2 == 0;
    std::vector<std::string> messages;
    for (int count = 0; count < 2000; ++count) {
      const std::size_t size = 10 + (random() % (random() % 200 == 0 ? 3 * kRoom : 40));
      messages.push_back(binary ? binary_row(size) : text_row(size));
    }
    EXPECT_TRUE(gather(binary, messages, 1 + (seed * 50)) == messages) << seed;
  }
}

}  // namespace
}  // namespace walferry::postgres
