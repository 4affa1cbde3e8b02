#include "clickhouse/client/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "model/values.h"

namespace walferry::clickhouse {
namespace {

constexpr auto kGivingWay = std::to_array<std::string_view>({
    "async_insert",
    "database_replicated_initial_query_timeout_sec",
    "distributed_ddl_task_timeout",
    "http_headers_progress_interval_ms",
    "insert_allow_materialized_columns",
    "insert_quorum_parallel",
    "insert_quorum_timeout",
    "join_algorithm",
    "lightweight_deletes_sync",
    "max_ast_elements",
    "max_block_size",
    "max_bytes_before_external_group_by",
    "max_bytes_in_join",
    "max_partitions_per_insert_block",
    "max_query_size",
    "max_table_size_to_drop",
    "max_threads",
    "mutations_sync",
    "optimize_on_insert",
    "receive_timeout",
    "replication_wait_for_inactive_replica_timeout",
    "send_progress_in_http_headers",
    "type_json_skip_duplicated_paths",
});

struct NeededSetting {
  std::string_view name;
  std::string_view value;
  Scope scope = Scope::kEverywhere;
  // Other values that serve, if the profile has fixed one.
  std::array<std::string_view, 3> or_else = {};

  [[nodiscard]] bool is_served_by(std::string_view present) const {
    return !present.empty() && std::ranges::count(or_else, present) != 0;
  }
};

constexpr auto kNeededSettings = std::to_array<NeededSetting>({
    {"read_overflow_mode", "throw"},
    {"result_overflow_mode", "throw"},
    {"timeout_overflow_mode", "throw"},
    {"skip_unavailable_shards", "0"},
    {"use_query_cache", "0"},
    {"insert_deduplicate", "0"},
    {"deduplicate_insert", "disable"},
    {"input_format_skip_unknown_fields", "0"},
    {"input_format_null_as_default", "0"},
    {"input_format_native_allow_types_conversion", "0"},
    {"insert_null_as_default", "0"},
    {"data_type_default_nullable", "0"},
    {"describe_compact_output", "0"},
    {"describe_include_subcolumns", "0"},
    {"describe_include_virtual_columns", "0"},
    {"print_pretty_type_names", "0"},
    {"empty_result_for_aggregation_by_empty_set", "0"},
    {"output_format_native_encode_types_in_binary_format", "0"},
    {"optimize_move_to_prewhere_if_final", "0"},
    {"do_not_merge_across_partitions_select_final", "0"},
    {"use_skip_indexes_if_final", "0"},
    {"apply_row_policy_after_final", "1"},
    {"parallel_distributed_insert_select", "0"},
    {"allow_nondeterministic_mutations", "1"},
    {"alter_sync", "1", Scope::kEverywhere, {"2"}},
    {"distributed_ddl_output_mode",
     "throw_only_active",
     Scope::kEverywhere,
     {"throw", "none", "none_only_active"}},
    {"distributed_foreground_insert", "1", Scope::kShards},
    {"skip_unavailable_shards", "1", Scope::kReplicas},
    {"select_sequential_consistency", "0", Scope::kReplicas},
    {"skip_unavailable_shards", "1", Scope::kCloud},
    {"select_sequential_consistency", "1", Scope::kCloud},
    {kSharedParts, "0", Scope::kOrderedReads},
});

}  // namespace

std::string Constraint::nearest(const std::string& wanted) const {
  if (fixed) return value;
  const auto number = values::parse_number<double>(wanted);
  const auto least = values::parse_number<double>(min);
  const auto most = values::parse_number<double>(max);
  // Zero stands for no limit in most settings, so the profile's own value is the nearest.
  if (number && least && *number < *least) return *number == 0 ? value : min;
  return number && most && *number > *most ? max : wanted;
}

std::string Profile::value(std::string_view name) const {
  const auto found = constraints_.find(name);
  return found == constraints_.end() ? "" : found->second.value;
}

bool Profile::allows(std::string_view name, const std::string& wanted) const {
  const auto found = constraints_.find(name);
  return found != constraints_.end() && found->second.nearest(wanted) == wanted;
}

std::optional<std::string> Profile::to_send(std::string_view name,
                                            const std::string& wanted) const {
  const auto found = constraints_.find(name);
  if (found == constraints_.end()) return std::nullopt;
  const Constraint& constraint = found->second;
  std::string nearest = constraint.nearest(wanted);
  if (nearest == wanted) return wanted;
  const auto* need = std::ranges::find(kNeededSettings, name, &NeededSetting::name);
  if (need != kNeededSettings.end() && need->is_served_by(constraint.value)) return std::nullopt;
  if (std::ranges::count(kGivingWay, name) == 0) return wanted;
  return nearest == constraint.value ? std::nullopt : std::optional(std::move(nearest));
}

std::vector<std::string> Profile::forbidden(Scope scope) const {
  std::vector<NeededSetting> needs(kNeededSettings.begin(), kNeededSettings.end());
  // An insert that must wait in the server's queue is answered only once it is stored.
  if (!allows("async_insert", "0")) needs.push_back({"wait_for_async_insert", "1"});
  std::vector<std::string> found;
  for (const NeededSetting& need : needs) {
    if (need.scope == scope && has(need.name) && !allows(need.name, std::string(need.value)) &&
        !need.is_served_by(value(need.name))) {
      found.push_back(fmt::format("{} = {}", need.name, need.value));
    }
  }
  return found;
}

}  // namespace walferry::clickhouse
