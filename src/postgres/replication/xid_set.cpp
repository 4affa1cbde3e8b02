#include "postgres/replication/xid_set.h"

#include <bit>

namespace walferry::postgres {

XidSet::Page& XidSet::page(std::size_t number) {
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

void XidSet::insert(Xid xid) {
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

bool XidSet::contains(Xid xid) {
  const Xid place = xid - first_;
  const std::size_t number = place / kPageBits;
  return number < used_.size() && used_[number] &&
         (page(number).bits.at(place % kPageBits / 8) & (1 << (place % 8))) != 0;
}

void XidSet::for_each(const std::function<void(Xid)>& visit) {
  for (std::size_t number = 0; number < used_.size(); ++number) {
    if (!used_[number]) continue;
    auto xid = static_cast<Xid>(first_ + (number * kPageBits));
    for (const unsigned char byte : page(number).bits) {
      for (unsigned left = byte; left != 0; left &= left - 1) visit(xid + std::countr_zero(left));
      xid += 8;
    }
  }
}

}  // namespace walferry::postgres
