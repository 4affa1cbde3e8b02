#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "base/byte_buffer.h"
#include "postgres/client/wire.h"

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

  explicit CopyRowBuffer(bool binary) : binary_(binary), bytes_(kBytes), rows_(kRowsAtOnce) {}

  // Visits messages until `read` has none, and gives what it said then.
  int drain(const Read& read, const Visit& visit) {
    const std::span<std::string_view> rows(rows_);
    char* const start = bytes_.data();
    while (true) {
      std::size_t count = 0;
      int used = 0;
      int size = 0;
      bool filled = false;
      for (; count < rows.size() && used < kBytes / 2; used += size) {
        size = read(start + used, kBytes - used);
        filled = size == kBytes - used;
        if (size <= 0 || filled) break;
        rows[count++] = {start + used, static_cast<std::size_t>(size)};
      }
      if (count > 0) visit(rows.first(count));
      if (size <= 0) return size;
      if (filled) finish_large({start + used, static_cast<std::size_t>(size)}, read, visit);
    }
  }

 private:
  static constexpr std::size_t kRowsAtOnce = 512;

  // `start` has filled the room, which may or may not have cut it short.
  void finish_large(std::string_view start, const Read& read, const Visit& visit) const {
    ByteBuffer message;
    message.append(start);
    for (bool filled = true; filled && !is_whole(message.view());) {
      constexpr int kPiece = 4 * kBytes;
      char* const room = message.spare(kPiece);
      const int size = read(room, kPiece);
      if (size <= 0) WireReader::malformed();
      message.keep_up_to(room + size);
      filled = size == kPiece;
    }
    const std::string_view whole = message.view();
    visit({&whole, 1});
  }

  [[nodiscard]] bool is_whole(std::string_view message) const {
    // Within a value, a line break is escaped.
    if (!binary_) return message.ends_with('\n');
    if (message.starts_with(kCopyHeader)) message.remove_prefix(kCopyHeader.size());
    WireReader in(message);
    for (auto count = in.number<std::uint16_t>(); count > 0; --count) {
      if (in.rest().size() < sizeof kNullLength) return false;
      const auto length = in.number<std::uint32_t>();
      if (length == kNullLength) continue;
      if (in.rest().size() < length) return false;
      in.bytes(length);
    }
    return true;
  }

  bool binary_;
  std::vector<char> bytes_;
  std::vector<std::string_view> rows_;
};

}  // namespace walferry::postgres
