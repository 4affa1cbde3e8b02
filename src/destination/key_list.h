#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/byte_buffer.h"

namespace walferry {

// The keys of some rows, side by side. It holds less than 4 GiB.
class KeyList {
 public:
  // Lengthens the key that the next `add` ends.
  void add_part(std::string_view part) { bytes_.append(part); }
  void add(std::string_view key) {
    bytes_.append(key);
    ends_.push_back(static_cast<std::uint32_t>(bytes_.size()));
  }
  // Adds as many keys of `width` bytes as `keys` has.
  void add_each(std::string_view keys, std::size_t width) {
    std::size_t end = bytes_.size();
    bytes_.append(keys);
    ends_.resize(ends_.size() + (keys.size() / width));
    for (std::uint32_t& slot : std::span(ends_).last(keys.size() / width)) {
      slot = static_cast<std::uint32_t>(end += width);
    }
  }
  // Keeps the memory.
  void clear() {
    bytes_.clear();
    ends_.clear();
  }

  [[nodiscard]] std::string_view at(std::size_t row) const {
    const std::size_t start = row == 0 ? 0 : ends_[row - 1];
    return {bytes_.data() + start, ends_[row] - start};
  }
  [[nodiscard]] std::string_view bytes() const { return bytes_.view(); }
  [[nodiscard]] std::span<const std::uint32_t> ends() const { return ends_; }

 private:
  ByteBuffer bytes_;
  std::vector<std::uint32_t> ends_;
};

}  // namespace walferry
