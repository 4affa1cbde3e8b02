#include "plan/history_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "model/expression.h"
#include "model/history.h"

namespace walferry {

TableConfig settings_for_history(TableConfig settings) {
  settings.order_by.reset();
  settings.partition_by.reset();
  settings.truncate = settings.on_delete = settings.drop_partition = OnRemoval::kApply;
  return settings;
}

std::string obstacle_to_history(const DesiredTable& desired, bool streams) {
  if (!streams) return "mode = \"load_only\" reads no changes";
  if (!desired.shape.is_watched()) return "";
  std::string obstacle =
      "it is copied again when it changes, so its versions and their times are not known";
  if (!desired.to_stream.empty()) {
    obstacle += fmt::format("; to have it streamed, run {}", fmt::join(desired.to_stream, " "));
  }
  return obstacle;
}

void plan_history(const TableConfig& settings, DesiredTable& desired) {
  TableSpec& spec = desired.spec;
  spec.history = desired.shape.oid;
  spec.clickpipes_columns = spec.fresh = false;
  spec.max_staleness_seconds = 0;
  desired.retention = settings.history.value();
  for (const Column& column : spec.columns) {
    if (column.name != kValidFrom && column.name != kValidTo && column.name != kEndsInGap) continue;
    fail(Fault::kConfig, "a history needs the column name {}; change it with column_names",
         column.name);
  }
  const auto& columns = desired.source_columns;
  for (const std::string& name : settings.order_by.value_or(std::vector<std::string>())) {
    const auto found = std::ranges::find(columns, name);
    if (found == columns.end()) {
      fail(Fault::kConfig,
           "order_by needs the column {}, which is missing or not copied; choose others", name);
    }
    spec.order_by.push_back(found - columns.begin());
  }
  // On BigQuery that setting is the table's alone, and a history's partitions are its days.
  if (desired.free_layout) return;
  spec.partition_by = settings.partition_by.value_or("");
  for (const std::string& name : names_in(spec.partition_by)) {
    if (name.starts_with('_') && name != kValidFrom &&
        std::ranges::count(spec.columns, name, &Column::name) == 0) {
      fail(Fault::kConfig, "partition_by uses {}; use the table's own columns, or {}", name,
           kValidFrom);
    }
  }
}

}  // namespace walferry
