#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

// The rows of a COPY, which the server sends one to a message.
namespace walferry::postgres {

// In the binary format, the signature, the flags and an empty extension lead the first message.
constexpr std::string_view kCopyHeader{"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19};
constexpr std::uint16_t kCopyTrailer = 0xFFFF;
constexpr std::uint32_t kNullLength = 0xFFFF'FFFF;

using CopyRows = std::span<const std::string_view>;

// Gathers messages side by side, so that only a large one needs memory of its own.
class CopyRowBuffer {
 public:
  // Copies the next message, or as much of what is left of it as there is room for, and gives the
  // size of that. Gives 0 or less if no message has arrived.
  using Read = std::function<int(char* into, int room)>;
  using Visit = std::function<void(CopyRows)>;

  static constexpr int kBytes = 64 << 10;

  explicit CopyRowBuffer(bool binary);

  // Visits messages until `read` has none, and gives what it said then.
  int drain(const Read& read, const Visit& visit);

 private:
  // `start` has filled the room, which may or may not have cut it short.
  void finish_large(std::string_view start, const Read& read, const Visit& visit) const;
  [[nodiscard]] bool is_whole(std::string_view message) const;

  bool binary_;
  std::vector<char> bytes_;
  std::vector<std::string_view> rows_;
};

}  // namespace walferry::postgres
