#include "load/copy_request.h"

namespace walferry {

postgres::CopyRequest copy_request(const DesiredTable& desired, const Target& target,
                                   const StreamConfig& stream) {
  postgres::CopyRequest request{.table = desired.shape.oid,
                                .filtered_by = desired.filtered_by,
                                .compressed = desired.compressed,
                                .max_row_size = stream.max_row_size};
  const TableSpec& spec = target.spec();
  for (const Column& column : spec.columns) {
    request.columns.push_back(
        {column.type, target.takes_numbers(request.columns.size()), column.id});
  }
  for (const std::size_t place : spec.key) request.key.push_back(spec.columns[place].id);
  std::erase(request.key, kChildColumn);
  for (const auto& [oid, leaf] : desired.shape.leaves) {
    if (leaf.polled) request.polled.insert(oid);
  }
  return request;
}

}  // namespace walferry
