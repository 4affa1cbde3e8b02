#include "pipeline/copy_columns.h"

#include <algorithm>

namespace walferry {

std::vector<postgres::CopyColumn> copy_columns(const Wanted& wanted, const Target& target) {
  std::vector<postgres::CopyColumn> columns;
  for (const Column& column : target.spec().columns) {
    const auto place = std::ranges::find(wanted.spec.columns, column.id, &Column::id);
    columns.push_back({wanted.source_columns.at(place - wanted.spec.columns.begin()), column.type,
                       target.takes_numbers(columns.size()),
                       std::ranges::count(target.spec().key, columns.size()) != 0});
  }
  return columns;
}

}  // namespace walferry
