#include "check/server_advice.h"

#include <fmt/core.h>

#include "postgres/client/sql.h"

namespace walferry::check {
namespace {

using postgres::Provider;

std::string_view place_of_settings(Provider provider) {
  switch (provider) {
    case Provider::kAurora: return "in a custom DB cluster parameter group";
    case Provider::kRds: return "in a custom DB parameter group";
    case Provider::kAlloyDb:
    case Provider::kCloudSql: return "in the instance's database flags";
    case Provider::kAzure: return "in the server parameters of the Azure portal";
    case Provider::kNeon: return "through Neon's support";
    case Provider::kSupabase: return "with `supabase postgres-config update`";
    case Provider::kNone:
    case Provider::kOperator: break;
  }
  return "where the server's configuration is managed";
}

}  // namespace

std::string how_to_set(Provider provider, std::string_view name, std::string_view value,
                       std::string_view plain_value) {
  if (provider == Provider::kNone) {
    return fmt::format("run ALTER SYSTEM SET {} = {}; SELECT pg_reload_conf();", name, value);
  }
  return fmt::format("set {} = {} {}", name, plain_value.empty() ? value : plain_value,
                     place_of_settings(provider));
}

std::string how_to_enable_decoding(Provider provider) {
  const auto set = [&](std::string_view name, std::string_view value) {
    return how_to_set(provider, name, value) + " and restart PostgreSQL";
  };
  switch (provider) {
    case Provider::kNone: return "run ALTER SYSTEM SET wal_level = logical and restart PostgreSQL";
    case Provider::kAurora:
    case Provider::kRds: return set("rds.logical_replication", "1");
    case Provider::kAlloyDb: return set("alloydb.logical_decoding", "on");
    case Provider::kCloudSql: return set("cloudsql.logical_decoding", "on");
    case Provider::kNeon: return "enable logical replication in the Neon project's settings";
    default: return set("wal_level", "logical");
  }
}

std::string how_to_allow_replication(const postgres::ServerInfo& server) {
  const std::string role = postgres::quote_name(server.user);
  if (server.provider == Provider::kAurora || server.provider == Provider::kRds) {
    return "run GRANT rds_replication TO " + role;
  }
  return fmt::format("run ALTER ROLE {} REPLICATION", role);
}

}  // namespace walferry::check
