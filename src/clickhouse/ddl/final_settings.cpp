#include "clickhouse/ddl/final_settings.h"

#include <vector>

namespace walferry::clickhouse {
namespace {

constexpr Release kIndexesUnderFinalByDefault{25, 6};
constexpr Release kIndexesUnderFinalAreExact{26, 3};

// Whether the profile has the old analyzer, as under an old `compatibility`, with this setting off.
// Readers' profiles are then taken to have it off too.
bool is_off_for_old_readers(const Profile& profile, std::string_view setting) {
  return profile.value("allow_experimental_analyzer") == "0" && profile.value(setting) == "0";
}

std::vector<std::string> common_final_settings(const Cluster& cluster) {
  const Profile& known = cluster.entry().facts().settings;
  std::vector<std::string> settings = {"optimize_move_to_prewhere_if_final = 0",
                                       "do_not_merge_across_partitions_select_final = 0"};
  // Before FINAL, a row policy would hide a delete marker and not the row that it deletes. A
  // reader who may not set this is better refused than shown deleted rows.
  if (known.has("apply_row_policy_after_final")) {
    settings.emplace_back("apply_row_policy_after_final = 1");
  }
  // A purge's deletion has a subquery, and so would fail each query that tried to apply it.
  if (known.allows("apply_mutations_on_fly", "0")) {
    settings.emplace_back("apply_mutations_on_fly = 0");
  }
  if (cluster.sharded()) settings.emplace_back("skip_unavailable_shards = 0");
  return settings;
}

}  // namespace

std::string final_settings(const Cluster& cluster) {
  return "use_skip_indexes_if_final = 0, " + join(common_final_settings(cluster));
}

std::string view_settings(const Cluster& cluster, bool with_overlay) {
  const Server::Facts& facts = cluster.entry().facts();
  std::vector<std::string> settings = common_final_settings(cluster);
  if (facts.release >= kIndexesUnderFinalAreExact &&
      !is_off_for_old_readers(facts.settings, "use_skip_indexes_if_final")) {
    settings.emplace_back("use_skip_indexes_if_final_exact_mode = 1");
  } else if (with_overlay || !must_hide_from_indexes(cluster)) {
    settings.emplace_back("use_skip_indexes_if_final = 0");
  }
  if (with_overlay && facts.settings.has(kSharedParts)) {
    settings.push_back(fmt::format("{} = 0", kSharedParts));
  }
  return join(settings);
}

bool must_hide_from_indexes(const Cluster& cluster) {
  const Server::Facts& facts = cluster.entry().facts();
  return facts.release >= kIndexesUnderFinalByDefault &&
         facts.release < kIndexesUnderFinalAreExact &&
         !is_off_for_old_readers(facts.settings, "use_skip_indexes_if_final");
}

}  // namespace walferry::clickhouse
