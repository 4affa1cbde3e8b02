#pragma once

#include <functional>
#include <iterator>
#include <map>
#include <random>
#include <string>

#include "base/error.h"
#include "model/schema.h"

namespace walferry {

// A row's values. NULL is left out.
using Values = std::map<ColumnId, std::string>;
// What a query gives: for each key, the values by their columns' names.
using Contents = std::map<int, std::map<std::string, std::string>>;

// What the fake source and the fake destination share.
struct World {
  explicit World(unsigned seed) : random(seed + 1) { random.discard(3); }

  int below(int limit) { return static_cast<int>(random() % static_cast<unsigned>(limit)); }
  bool one_in(int odds) { return below(odds) == 0; }
  template <typename Items>
  auto& any(Items& items) {
    return *std::next(items.begin(), below(static_cast<int>(items.size())));
  }
  bool faults() { return fault_odds != 0 && one_in(fault_odds); }
  void may_fail() {
    if (faults()) throw Error(one_in(3) ? Fault::kRejected : Fault::kTransient, "a fault");
  }

  std::minstd_rand random;
  // One in this many calls fails; none with 0.
  int fault_odds = 0;
  // Lets everything else move on in the middle of a call.
  std::function<void()> meanwhile;
};

}  // namespace walferry
