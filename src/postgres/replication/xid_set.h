#pragma once

#include <array>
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

  void insert(Xid xid);
  [[nodiscard]] bool contains(Xid xid);
  // In the order in which they began. `visit` must not use this set.
  void for_each(const std::function<void(Xid)>& visit);

 private:
  static constexpr std::size_t kPageBytes = 4096;
  static constexpr std::size_t kPageBits = 8 * kPageBytes;
  static constexpr std::size_t kPagesInMemory = 16;

  struct Page {
    std::array<char, kPageBytes> bits{};
    bool changed = false;
  };

  [[nodiscard]] Page& page(std::size_t number);

  Xid first_;
  // Which pages have any member. That is at most 16 KiB.
  std::vector<bool> used_;
  std::map<std::size_t, Page> pages_;
  SpoolFile file_;
};

}  // namespace walferry::postgres
