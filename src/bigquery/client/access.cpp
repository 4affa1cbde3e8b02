#include "bigquery/client/access.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/each_of.h"
#include "bigquery/client/jobs.h"
#include "bigquery/client/paths.h"
#include "bigquery/ddl/names.h"

namespace walferry::bigquery {
namespace {

using nlohmann::json;

// BigQuery grants this with a row policy, and nobody else may.
constexpr std::string_view kFilteredViewer = "roles/bigquery.filteredDataViewer";

std::string policy_path(const TableName& table, const std::string& id) {
  return table_path(table) + "/rowAccessPolicies/" + percent_encode(id);
}

json iam_policy_of(Api& api, const TableName& table, const std::string& path) {
  const HttpReply reply =
      api.call(table.text(), rest_request("POST", path + ":getIamPolicy", json::object()), {},
               ownership_of(table.space, "to read the grants that a new table or view must get"));
  return read_reply(reply, [](const json& policy) { return policy; });
}

json grants_in(const json& policy) {
  return read_json([&] {
    json bindings = json::array();
    for (const json& binding : policy.value("bindings", json::array())) {
      if (binding.value("role", "") != kFilteredViewer) bindings.push_back(binding);
    }
    return bindings;
  });
}

}  // namespace

std::optional<std::vector<RowPolicy>> Access::list(const TableName& table) {
  std::vector<RowPolicy> policies;
  const auto add = [&](const json& policy) {
    policies.push_back(
        {policy.at("rowAccessPolicyReference").at("policyId"), policy.at("filterPredicate")});
  };
  const std::string path = table_path(table) + "/rowAccessPolicies";
  if (!visit_list(api_, table.text(), path, "rowAccessPolicies", add)) return std::nullopt;
  return policies;
}

std::vector<RowPolicy> Access::row_policies(const TableName& table) {
  std::optional<std::vector<RowPolicy>> policies = list(table);
  if (!policies) {
    // An editor may not list them, but is told whether a query has met any.
    const std::string count = "SELECT COUNT(*) FROM " + quote_table(api_.project(), table);
    if (!jobs_.meets_row_policy("ddl", count)) return {};
    fail(Fault::kConfig, "{} has row access policies; walferry needs {}", table.text(),
         ownership_of(table.space, "to see that they hold after this change"));
  }
  for (RowPolicy& policy : *policies) {
    const json granted = iam_policy_of(api_, table, policy_path(table, policy.id));
    read_json([&] {
      for (const json& binding : granted.value("bindings", json::array())) {
        for (const json& member : binding.value("members", json::array())) {
          policy.grantees.push_back(member);
        }
      }
    });
    std::ranges::sort(policy.grantees);
  }
  return *policies;
}

// Only DDL is documented to change a policy's grantees, and only REST drops the last one by name.
void Access::set_row_policies(const TableName& table, const std::vector<RowPolicy>& policies) {
  const std::vector<RowPolicy> present = row_policies(table);
  for (const RowPolicy& policy : policies) {
    if (std::ranges::count(present, policy) != 0) continue;
    const std::string grant =
        fmt::format(" GRANT TO ({})", fmt::join(each_of(policy.grantees, quote_text), ", "));
    try {
      // The filter may end in a comment.
      jobs_.execute(
          "ddl", fmt::format("CREATE OR REPLACE ROW ACCESS POLICY {} ON {}{} FILTER USING ({}\n)",
                             quote_name(policy.id), quote_table(api_.project(), table),
                             policy.grantees.empty() ? "" : grant, policy.filter));
    } catch (const Error& error) {
      if (error.fault() == Fault::kTransient) throw;
      fail(Fault::kConfig,
           "the row access policy {} cannot be carried over to a new table: {}. Its filter must "
           "suit the columns' new types, and walferry needs {}",
           policy.id, error.what(), ownership_of(table.space, "to make it"));
    }
  }
  for (const RowPolicy& old : present) {
    if (std::ranges::count(policies, old.id, &RowPolicy::id) != 0) continue;
    api_.call(table.text(), rest_request("DELETE", policy_path(table, old.id) + "?force=true"),
              {kNotFound}, ownership_of(table.space, "to drop a row access policy"));
  }
}

void Access::copy_grants(const TableName& from, const TableName& to) {
  const json wanted = grants_in(iam_policy_of(api_, from, table_path(from)));
  json policy = iam_policy_of(api_, to, table_path(to));
  if (grants_in(policy) == wanted) return;
  policy["bindings"] = wanted;
  api_.call(to.text(), rest_request("POST", table_path(to) + ":setIamPolicy", {{"policy", policy}}),
            {}, ownership_of(to.space, "to carry over the grants on " + from.text()));
}

// tabledata.list knows neither filters nor masks, and so refuses whoever is subject to one.
void Access::require_full_sight(const TableName& table, const std::vector<std::string>& guarded) {
  if (guarded.empty()) {
    const std::optional<std::vector<RowPolicy>> policies = list(table);
    if (policies && policies->empty()) return;
  }
  const std::string fields =
      guarded.empty() ? kVersionField : fmt::format("{}", fmt::join(guarded, ","));
  const std::string path = "/data?maxResults=1&selectedFields=" + percent_encode(fields);
  api_.call(table.text(), rest_request("GET", table_path(table) + path), {},
            "to read this table whole: where it has row access policies, one with FILTER USING "
            "(TRUE); and where a column has a policy tag, roles/"
            "datacatalog.categoryFineGrainedReader on that tag");
}

}  // namespace walferry::bigquery
