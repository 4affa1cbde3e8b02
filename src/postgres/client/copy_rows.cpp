#include "postgres/client/copy_rows.h"

#include "base/byte_buffer.h"
#include "postgres/client/wire.h"

namespace walferry::postgres {
namespace {

constexpr std::size_t kRowsAtOnce = 512;

}  // namespace

CopyRowBuffer::CopyRowBuffer(bool binary) : binary_(binary), bytes_(kBytes), rows_(kRowsAtOnce) {}

int CopyRowBuffer::drain(const Read& read, const Visit& visit) {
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

void CopyRowBuffer::finish_large(std::string_view start, const Read& read,
                                 const Visit& visit) const {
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

bool CopyRowBuffer::is_whole(std::string_view message) const {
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

}  // namespace walferry::postgres
