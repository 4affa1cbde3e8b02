#pragma once

#include <cstddef>
#include <map>
#include <utility>

#include "base/guarded.h"
#include "destination/destination.h"

namespace walferry {

// A range's rows between the source and the destination, packed if the target can do that.
class LoadBatch {
 public:
  explicit LoadBatch(TargetPtr target);

  // Has the escapes in rows counted before they are packed; see count_escapes.
  void expect_escapes() { has_escapes_ = true; }
  // Where to add the next few rows; null once the batch is full.
  [[nodiscard]] RowBatch* room();
  [[nodiscard]] Delivery delivery();
  [[nodiscard]] std::size_t rows() const;
  // Keeps the memory.
  void clear();

 private:
  void pack();

  TargetPtr target_;
  PackedRows packed_;
  RowBatch rows_;
  bool packing_ = true;
  bool has_escapes_ = false;
};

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
