#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/target.h"

// A row's digest is the hash of its RowBinary form, with the key's columns first.
namespace walferry::clickhouse {

[[nodiscard]] std::vector<RowDigest> digest_rows(const TableTarget& target, const RowBatch& rows);

// The query whose answer a RowScanner reads. `only` is as for Destination::scan.
[[nodiscard]] std::string scan_query(const TableTarget& target, const RowBatch* only);
// Of a key that a RowScanner gave.
[[nodiscard]] std::vector<std::string> key_texts(const TableTarget& target, std::string_view key);

// What it takes to find a value's end in the RowBinary format.
struct ValueForm {
  explicit ValueForm(const StoredType& type)
      : width(type.width()), nullable(type.nullable), array(type.array) {}

  std::size_t width;
  bool nullable;
  bool array;
};

class RowScanner {
 public:
  RowScanner(const TableTarget& target, RowVisitor visit);

  // A piece may end anywhere.
  void feed(std::string_view piece);
  // Whether what was fed ended with a whole row.
  [[nodiscard]] bool complete() const { return pending_.empty(); }

 private:
  [[nodiscard]] bool take_row(std::string_view& in);

  // Of each column as it comes.
  std::vector<ValueForm> forms_;
  std::size_t key_columns_;
  RowVisitor visit_;
  std::string pending_;
};

}  // namespace walferry::clickhouse
