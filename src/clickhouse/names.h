#pragma once

#include <string>
#include <string_view>

#include "model/schema.h"

// The names that walferry adds to the user's.
namespace walferry::clickhouse {

constexpr std::string_view kVersion = "_version";
constexpr std::string_view kIsDeleted = "_is_deleted";
constexpr std::string_view kSyncedAt = "_synced_at";
constexpr std::string_view kRecordSource = "record_source";

[[nodiscard]] inline TableName current_view(const TableName& table) {
  return {table.space, table.table + "_current"};
}

}  // namespace walferry::clickhouse
