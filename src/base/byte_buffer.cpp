#include "base/byte_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <new>

namespace walferry {

void ByteBuffer::grow(std::size_t least) {
  constexpr std::size_t kLarge = std::size_t{4} << 20;
  const std::size_t capacity = std::max({least, 2 * capacity_, std::size_t{64}});
  void* grown = std::realloc(data_, capacity);
  if (grown == nullptr) throw std::bad_alloc();
  data_ = static_cast<char*>(grown);
  capacity_ = capacity;
  if (capacity < kLarge) return;

  // Faulting in small pages one by one costs more than filling them.
  static const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  // From the mapping's start, as one that is split in two cannot grow in place.
  const std::size_t before = reinterpret_cast<std::uintptr_t>(data_) % page;
  madvise(data_ - before, before + capacity, MADV_HUGEPAGE);
}

}  // namespace walferry
