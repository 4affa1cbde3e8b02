#include "write/escapes.h"

#include "postgres/client/charset.h"

namespace walferry {

void count_escapes(const TableSpec& spec, const RowBatch& rows,
                   std::vector<Alteration>& alterations) {
  constexpr const char* kRule =
      "character with no UTF-8 form of its own stored as U+F0000 plus each of its bytes";
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    for (std::size_t column = 0; column < rows.width(); ++column) {
      if (!rows.number(row, column) && postgres::has_escapes(rows.cell(row, column).value_or(""))) {
        count_alteration(alterations, kRule, spec, rows, row, column);
      }
    }
  }
}

}  // namespace walferry
