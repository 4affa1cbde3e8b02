#pragma once

#include <cstddef>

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

}  // namespace walferry
