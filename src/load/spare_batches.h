#pragma once

#include <map>
#include <utility>

#include "base/guarded.h"
#include "load/load_batch.h"

namespace walferry {

// The loaders' memory between two ranges, as fresh pages cost more than filling them does. There
// are never more batches than have been in use at once. Thread-safe.
class SpareBatches {
 public:
  // Only its own load gets a batch again, as it is made for one target.
  [[nodiscard]] LoadBatch take(const void* load, const TargetPtr& target) {
    return spare_.with([&](Batches& spare) {
      if (const auto own = spare.find(load); own != spare.end()) {
        return std::move(spare.extract(own).mapped());
      }
      if (!spare.empty()) spare.erase(spare.begin());
      return LoadBatch(target);
    });
  }
  void keep(const void* load, LoadBatch batch) {
    batch.clear();
    spare_.with([&](Batches& spare) { spare.emplace(load, std::move(batch)); });
  }
  void forget(const void* load) {
    spare_.with([&](Batches& spare) { spare.erase(load); });
  }

 private:
  using Batches = std::multimap<const void*, LoadBatch>;

  Guarded<Batches> spare_;
};

}  // namespace walferry
