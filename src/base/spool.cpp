#include "base/spool.h"

#include <algorithm>
#include <cstring>

namespace walferry {
namespace {

struct Header {
  std::uint64_t tag;
  std::uint64_t size;
};

// The least that is worth a system call.
constexpr std::size_t kBlock = std::size_t{64} << 10;

// Visits the whole records at the start of `bytes`. Returns how many bytes they took, and sets
// `needed` to the size of the one that is cut off.
std::size_t visit_records(std::string_view bytes,
                          const std::function<void(std::uint64_t, std::string_view)>& visit,
                          std::size_t& needed) {
  std::size_t used = 0;
  needed = sizeof(Header);
  while (bytes.size() - used >= sizeof(Header)) {
    Header header{};
    std::memcpy(&header, bytes.data() + used, sizeof header);
    needed = sizeof header + header.size;
    if (bytes.size() - used < needed) break;
    visit(header.tag, bytes.substr(used + sizeof header, header.size));
    used += needed;
    needed = sizeof(Header);
  }
  return used;
}

}  // namespace

void Spool::spill() {
  file_.write(file_.size(), buffer_);
  buffer_.clear();
  if (buffer_.capacity() > 2 * kBlock) buffer_.shrink_to_fit();
}

void Spool::append(std::uint64_t tag, std::string_view record) {
  const Header header{tag, record.size()};
  const std::size_t size = buffer_.size() + sizeof header + record.size();
  // Growing doubles the buffer, and holds the old one meanwhile.
  const bool may_grow = file_.size() == 0 && space_.memory_used + (2 * size) <= space_.memory_limit;
  const bool to_disk = size > std::max(buffer_.capacity(), kBlock) && !may_grow;
  buffer_.append(reinterpret_cast<const char*>(&header), sizeof header);
  if (to_disk) {
    spill();
    file_.write(file_.size(), record);
  } else {
    buffer_.append(record);
  }
  if (buffer_.capacity() == accounted_) return;
  space_.memory_used += buffer_.capacity() - accounted_;
  accounted_ = buffer_.capacity();
}

void Spool::replay(const std::function<void(std::uint64_t, std::string_view)>& visit) {
  std::size_t needed = 0;
  if (file_.size() == 0) {
    visit_records(buffer_, visit, needed);
    return;
  }
  spill();
  for (std::uint64_t offset = 0; offset < file_.size();) {
    buffer_.resize(std::max(4 * kBlock, needed));
    offset += visit_records({buffer_.data(), file_.read(offset, buffer_)}, visit, needed);
  }
}

}  // namespace walferry
