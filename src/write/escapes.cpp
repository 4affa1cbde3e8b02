#include "write/escapes.h"

#include <algorithm>

#include "postgres/client/charset.h"

namespace walferry {

void count_escapes(const TableSpec& spec, const RowBatch& rows,
                   std::vector<Alteration>& alterations) {
  constexpr const char* kRule =
      "character with no UTF-8 form of its own stored as U+F0000 plus each of its bytes";
  constexpr std::size_t kKeysNamed = 5;
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    for (std::size_t column = 0; column < rows.width(); ++column) {
      if (rows.number(row, column) || !postgres::has_escapes(rows.cell(row, column).value_or(""))) {
        continue;
      }
      const std::string& name = spec.columns[column].name;
      auto found = std::ranges::find_if(alterations, [&](const Alteration& alteration) {
        return alteration.column == name && alteration.rule == kRule;
      });
      if (found == alterations.end()) found = alterations.insert(found, {name, kRule});
      ++found->count;
      if (found->keys.size() < kKeysNamed) found->keys.push_back(describe_key(spec, rows, row));
    }
  }
}

}  // namespace walferry
