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

// The query whose answer a RowScanner reads.
[[nodiscard]] std::string scan_query(const TableTarget& target);

class RowScanner {
 public:
  using Visit = std::function<bool(RowDigest)>;
  using Name = std::function<void(RowDigest, std::vector<std::string>)>;

  RowScanner(const TableTarget& target, Visit visit, Name name);

  // A piece may end anywhere.
  void feed(std::string_view piece);
  // Whether what was fed ended with a whole row.
  [[nodiscard]] bool complete() const { return pending_.empty(); }

 private:
  [[nodiscard]] bool take_row(std::string_view& in);
  [[nodiscard]] std::vector<std::string> key_texts(std::string_view key) const;

  const TableTarget* target_;
  std::vector<std::size_t> order_;
  Visit visit_;
  Name name_;
  std::string pending_;
};

}  // namespace walferry::clickhouse
