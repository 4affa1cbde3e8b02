#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/encoding/target.h"

namespace walferry::clickhouse {

// Reads the answer to `scan_query`, in the Native format, and gives each row's digest and its key
// in the RowBinary format. Of a block it keeps only the keys and the hashes so far.
class RowScanner {
 public:
  RowScanner(const TableTarget& target, RowVisitor visit);

  // A piece may end anywhere.
  void feed(std::string_view piece);
  // Whether what was fed ended with a whole block.
  [[nodiscard]] bool complete() const { return next_ == Part::kBlock && pending_.empty(); }

 private:
  enum class Part : std::uint8_t { kBlock, kHeading, kValues };
  struct Form {
    std::size_t width = 0;
    bool nullable = false;
    bool array = false;

    void add_key(Cell value, KeyList& keys) const;
  };

  // Each is false if `in` ends too soon.
  [[nodiscard]] bool take_part(std::string_view& in);
  [[nodiscard]] bool take_block(std::string_view& in);
  [[nodiscard]] bool take_heading(std::string_view& in);
  [[nodiscard]] bool take_values(std::string_view& in);
  // These take as many values as `in` has whole.
  void take_strings(std::string_view& in);
  void take_fixed(std::string_view& in);
  void end_column();
  void visit_rows();

  std::vector<Form> forms_;
  RowVisitor visit_;
  std::string pending_;

  Part next_ = Part::kBlock;
  std::size_t column_ = 0;
  std::size_t row_ = 0;
  std::string null_map_;
  std::vector<RowDigest> digests_;
  std::vector<KeyList> keys_;  // For each of the key's columns.
};

}  // namespace walferry::clickhouse
