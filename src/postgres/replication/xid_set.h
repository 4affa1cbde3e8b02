#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/spool_file.h"
#include "postgres/client/connection.h"

namespace walferry::postgres {

// A set of one transaction's subtransactions, of which there can be billions. It has a bit for each
// number from the transaction's own on. Only a few pages of bits are in memory, which is enough as
// the numbers mostly come in order; the rest are in a file.
class XidSet {
 public:
  // `directory` must outlive it.
  XidSet(Xid transaction, const std::string& directory) : first_(transaction), file_(directory) {}

  void insert(Xid xid) {
    // The subtraction wraps around as transactions' numbers do.
    const Xid place = xid - first_;
    const std::size_t number = place / kPageBits;
    if (number >= used_.size()) used_.resize(number + 1);
    used_[number] = true;
    Page& held = page(number);
    char& byte = held.bits.at(place % kPageBits / 8);
    byte = static_cast<char>(byte | (1 << (place % 8)));
    held.changed = true;
  }

  [[nodiscard]] bool contains(Xid xid) {
    const Xid place = xid - first_;
    const std::size_t number = place / kPageBits;
    return number < used_.size() && used_[number] &&
           (page(number).bits.at(place % kPageBits / 8) & (1 << (place % 8))) != 0;
  }
  // In the order in which they began. `visit` must not use this set.
  void for_each(const std::function<void(Xid)>& visit) {
    for (std::size_t number = 0; number < used_.size(); ++number) {
      if (!used_[number]) continue;
      auto xid = static_cast<Xid>(first_ + (number * kPageBits));
      for (const unsigned char byte : page(number).bits) {
        for (unsigned left = byte; left != 0; left &= left - 1) visit(xid + std::countr_zero(left));
        xid += 8;
      }
    }
  }

 private:
  static constexpr std::size_t kPageBytes = 4096;
  static constexpr std::size_t kPageBits = 8 * kPageBytes;
  static constexpr std::size_t kPagesInMemory = 16;

  struct Page {
    std::array<char, kPageBytes> bits{};
    bool changed = false;
  };

  [[nodiscard]] Page& page(std::size_t number) {
    if (const auto found = pages_.find(number); found != pages_.end()) return found->second;
    if (pages_.size() == kPagesInMemory) {
      for (const auto& [at, held] : pages_) {
        if (held.changed) file_.write(at * kPageBytes, {held.bits.data(), kPageBytes});
      }
      pages_.clear();
    }
    Page& fresh = pages_[number];
    file_.read(number * kPageBytes, fresh.bits);
    return fresh;
  }

  Xid first_;
  // Which pages have any member. That is at most 16 KiB.
  std::vector<bool> used_;
  std::map<std::size_t, Page> pages_;
  SpoolFile file_;
};

}  // namespace walferry::postgres
