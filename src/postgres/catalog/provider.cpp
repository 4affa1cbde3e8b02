#include "postgres/catalog/provider.h"

#include <fmt/core.h>

#include <array>
#include <string>
#include <utility>

namespace walferry::postgres {
namespace {

// The first that holds counts: Aurora has the roles of RDS too, and AlloyDB those of Cloud SQL.
constexpr std::array<std::pair<Provider, const char*>, 8> kSigns = {{
    {Provider::kAurora, "EXISTS (SELECT FROM pg_proc WHERE proname = 'aurora_version')"},
    {Provider::kRds, "roles && '{rdsadmin, rds_superuser, rds_replication}'"},
    {Provider::kAlloyDb, "roles && '{alloydbadmin, alloydbsuperuser}'"},
    {Provider::kCloudSql, "roles && '{cloudsqladmin, cloudsqlsuperuser}'"},
    {Provider::kAzure, "roles && '{azuresu, azure_pg_admin}'"},
    {Provider::kNeon, "roles && '{neon_superuser}'"},
    {Provider::kSupabase,
     "roles && '{supabase_admin, supabase_auth_admin, supabase_storage_admin}'"},
    {Provider::kOperator, "current_setting('allow_alter_system', true) = 'off'"},
}};

}  // namespace

Provider read_provider(Connection& connection) {
  std::string cases;
  for (const auto& [provider, sign] : kSigns) {
    cases += fmt::format(" WHEN {} THEN {}", sign, static_cast<int>(provider));
  }
  const Result result = connection.query(fmt::format(
      "SELECT CASE{} ELSE 0 END FROM (SELECT array_agg(rolname) FROM pg_roles) r(roles)", cases));
  return static_cast<Provider>(result.front().integer(0));
}

}  // namespace walferry::postgres
