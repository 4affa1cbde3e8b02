#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "destination/destination.h"

namespace walferry::clickhouse {

// Packed rows as one block of the Native format, gathered from where they lie. The server would
// copy several blocks into one, which is an eighth of its work.
class PackedBlock {
 public:
  PackedBlock(const TableSpec& spec, const PackedRows& packed);

  // The next piece; empty at the end.
  [[nodiscard]] std::string_view next();

 private:
  void add_constant_column(std::string_view name, std::string_view type, std::string_view value);
  void add(std::string_view piece);

  std::size_t rows_;
  std::deque<std::string> own_;
  std::vector<std::string_view> pieces_;
  std::size_t sent_ = 0;
};

}  // namespace walferry::clickhouse
