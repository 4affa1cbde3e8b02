#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "bigquery/ddl/floor_edits.h"
#include "bigquery/ddl/manifest_edits.h"
#include "bigquery/ddl/membership.h"
#include "model/schema.h"

namespace walferry::bigquery {

inline Column column(ColumnId id, std::string name, Kind kind, std::string type_override = "") {
  return {
      .id = id, .name = std::move(name), .type = {kind}, .type_override = std::move(type_override)};
}

// Keyed by a first column `id`.
inline TableSpec spec_with(const std::vector<Column>& others) {
  TableSpec spec{{"shop", "t"}, "main/src", {column(1, "id", Kind::kInt64)}, {0}};
  spec.columns.insert(spec.columns.end(), others.begin(), others.end());
  return spec;
}

inline RowFormat format_for(const TableSpec& spec) {
  Manifest manifest;
  const TableName table{"shop", "behind"};
  std::ignore =
      spec.history != 0 ? admit_history(manifest, spec, table, {}) : admit(manifest, spec, table);
  return row_format(spec, manifest.live.members.front()).value();
}

inline auto fails_with(Fault fault, const std::string& words) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::fault, fault),
                     testing::Property(&Error::what, testing::HasSubstr(words))));
}

}  // namespace walferry::bigquery
