#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "postgres/catalog/catalog.h"

namespace walferry {

// Whether an extension or a tool keeps its own tables in this schema. It makes them as it goes, so
// the catalog does not mark them as its own.
[[nodiscard]] inline bool is_tool_schema(std::string_view schema) {
  constexpr std::array<std::string_view, 11> kSchemas = {"_peerdb_internal",
                                                         "bucardo",
                                                         "columnar_internal",
                                                         "londiste",
                                                         "pglogical",
                                                         "pgq",
                                                         "pgroll",
                                                         "repack",
                                                         "repmgr",
                                                         "spock",
                                                         "squeeze"};
  return schema.starts_with("_timescaledb_") || std::ranges::count(kSchemas, schema) != 0;
}

// Whether Supabase keeps its own tables in this schema. The user's role does not own them, and some
// hold password hashes and tokens. On any other server these are ordinary names.
[[nodiscard]] inline bool is_supabase_schema(const postgres::Catalog& catalog,
                                             std::string_view schema) {
  constexpr std::array<std::string_view, 10> kSchemas = {
      "_analytics", "_realtime", "_supavisor", "auth",    "extensions",
      "net",        "pgsodium",  "realtime",   "storage", "vault"};
  return catalog.provider == postgres::Provider::kSupabase &&
         (schema.starts_with("supabase_") || std::ranges::count(kSchemas, schema) != 0);
}

// Why the table is copied only if the configuration names it; empty if it is an ordinary one.
[[nodiscard]] inline std::string_view reason_to_leave_out(const postgres::Catalog& catalog,
                                                          const postgres::TableEntry& entry) {
  if (entry.is_view) return "it is a materialized view";
  if (entry.from_extension || entry.name.table == "spatial_ref_sys") {
    return "it belongs to an extension";
  }
  if (is_supabase_schema(catalog, entry.name.space)) return "it belongs to Supabase";
  const bool tools = is_tool_schema(entry.name.space) || entry.name.table.starts_with("awsdms_");
  return tools ? "it belongs to a tool" : "";
}

}  // namespace walferry
