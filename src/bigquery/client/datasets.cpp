#include "bigquery/client/datasets.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/log.h"
#include "base/timing.h"
#include "bigquery/client/paths.h"

namespace walferry::bigquery {
namespace {

using nlohmann::json;

constexpr std::string_view kBackingSuffix = "_walferry";
constexpr std::size_t kDatasetNameLimit = 1024;

std::string backing_description(const std::string& views) {
  return "Written by walferry: the tables behind the views in " + views + ". Query those.";
}

// What decides where and how the rows are stored is as the user has chosen it for the views.
json backing_definition(const json& shown, const std::string& views) {
  json definition{{"description", backing_description(views)}};
  for (const char* key : {"location", "defaultEncryptionConfiguration", "maxTimeTravelHours",
                          "storageBillingModel", "labels", "resourceTags"}) {
    if (shown.contains(key)) definition[key] = shown.at(key);
  }
  return definition;
}

bool is_authorized_on(const json& backing, const std::string& project, const std::string& views) {
  const json access = backing.value("access", json::array());
  return std::ranges::any_of(access, [&](const json& entry) {
    const json named = entry.value("dataset", json::object()).value("dataset", json::object());
    return named.value("projectId", "") == project && named.value("datasetId", "") == views;
  });
}

// BigQuery opens a new dataset to the project's viewers and editors. In their place come those who
// may change the views, such as another walferry.
json first_access(const json& backing, const json& shown) {
  constexpr std::array<std::string_view, 4> kEditing = {
      "OWNER", "WRITER", "roles/bigquery.dataOwner", "roles/bigquery.dataEditor"};
  json access = json::array();
  for (const json& entry : backing.value("access", json::array())) {
    const std::string group = entry.value("specialGroup", "");
    if (group != "projectReaders" && group != "projectWriters") access.push_back(entry);
  }
  for (const json& entry : shown.value("access", json::array())) {
    if (std::ranges::count(kEditing, entry.value("role", "")) != 0 &&
        std::find(access.begin(), access.end(), entry) == access.end()) {
      access.push_back(entry);
    }
  }
  return access;
}

void warn_of_editors(const json& shown, const std::string& views) {
  std::vector<std::string> editors;
  for (const json& entry : shown.value("access", json::array())) {
    const std::string role = entry.value("role", "");
    if (role != "WRITER" && role != "roles/bigquery.dataEditor") continue;
    for (const char* kind : {"userByEmail", "groupByEmail", "domain", "iamMember"}) {
      if (entry.contains(kind)) editors.push_back(entry.at(kind));
    }
  }
  if (editors.empty()) return;
  log::warn(
      "{} is now an authorized dataset, so changing any view there takes roles/bigquery.dataOwner "
      "on it; these are only its editors: {}",
      views, fmt::join(editors, ", "));
}

}  // namespace

std::string backing_dataset(const std::string& views) {
  return views.substr(0, kDatasetNameLimit - kBackingSuffix.size()).append(kBackingSuffix);
}

bool is_backing_dataset(const std::string& name) {
  return name.ends_with(kBackingSuffix);
}

std::string Datasets::ready_for_table(const std::string& views) {
  Guarded<std::string>* known = homes_.with([&](auto& homes) { return &homes[views]; });
  return known->with([&](std::string& home) {
    if (!home.empty()) return home;
    const std::string tables = backing_dataset(views);
    if (authorize(views, tables)) return home = tables;
    log::warn(
        "new tables go beside their views in {0}, where readers can see the rows and columns that "
        "a view hides. To keep them in {1}, give walferry roles/bigquery.dataOwner on {0}, and "
        "either bigquery.datasets.create or that role on {1}; then restart it",
        views, tables);
    return home = views;
  });
}

bool Datasets::authorize(const std::string& views, const std::string& tables) {
  const json shown = find_or_make(views);
  for (Backoff backoff = kCallBackoff;;) {
    json backing = find(tables);
    const auto is_done = [&] { return is_authorized_on(backing, api_.project(), views); };
    if (!backing.is_null() && read_json(is_done)) return true;
    // From then on, no view in that dataset could be changed without this permission.
    if (!may_update(views)) return false;
    if (backing.is_null()) {
      insert(tables, backing_definition(shown, views));
      backing = find(tables);
      if (backing.is_null()) return false;
    }
    if (read_json(is_done)) return true;
    const HttpRequest request = read_json([&] {
      const bool is_new = backing.value("description", "") == backing_description(views);
      json access = is_new ? first_access(backing, shown) : backing.value("access", json::array());
      const json reference{{"projectId", api_.project()}, {"datasetId", views}};
      const json entry{{"dataset", reference}, {"targetTypes", json::array({"VIEWS"})}};
      access.push_back(json{{"dataset", entry}});
      return rest_request("PATCH", dataset_path(tables), {{"access", access}}, backing.at("etag"));
    });
    const HttpReply reply = api_.call("the dataset " + tables, request, {kForbidden, kStale});
    if (reply.ok()) read_json([&] { warn_of_editors(shown, views); });
    if (reply.status != kStale) return reply.ok();
    if (!backoff.pause(kBriefPatience)) {
      fail(Fault::kTransient, "others keep changing the dataset {}", tables);
    }
  }
}

void Datasets::make_if_missing(const std::string& name) {
  Guarded<std::string>* home = homes_.with([&](auto& homes) -> Guarded<std::string>* {
    for (auto& [views, known] : homes) {
      if (backing_dataset(views) == name) return &known;
    }
    return nullptr;
  });
  if (home == nullptr) {
    std::ignore = find_or_make(name);
  } else if (find(name).is_null()) {
    // The next try makes it, as a backing dataset.
    home->exchange("");
    fail(Fault::kTransient, "BigQuery: the dataset {} has been dropped or closed", name);
  }
}

bool Datasets::may_be_missing(const std::string& name) {
  const bool seen = present_.with([&](const auto& names) { return names.contains(name); });
  return !seen && find(name).is_null();
}

void Datasets::note_present(const std::string& name) {
  present_.with([&](auto& names) { names.insert(name); });
}

json Datasets::find(const std::string& name) {
  const HttpReply reply = api_.call("the dataset " + name, rest_request("GET", dataset_path(name)),
                                    {kNotFound, kForbidden});
  return reply.ok() ? read_reply(reply, [](const json& dataset) { return dataset; }) : json();
}

long Datasets::insert(const std::string& name, json definition) {
  definition["datasetReference"] = {{"projectId", api_.project()}, {"datasetId", name}};
  if (!location_.empty() && !definition.contains("location")) definition["location"] = location_;
  return api_
      .call("making the dataset " + name, rest_request("POST", "/datasets", definition),
            {kExists, kForbidden})
      .status;
}

json Datasets::find_or_make(const std::string& name) {
  if (json found = find(name); !found.is_null()) return found;
  const long status = insert(name, json::object());
  if (json found = find(name); !found.is_null()) return found;
  if (status == kForbidden) {
    fail(Fault::kConfig,
         "BigQuery: the dataset {} is missing or forbidden, and walferry may not make it; make it "
         "and give walferry roles/bigquery.dataOwner on it, or give it bigquery.datasets.create",
         name);
  }
  fail(Fault::kConfig,
       "BigQuery: the dataset {} exists, and walferry may not use it; give it "
       "roles/bigquery.dataOwner on that dataset",
       name);
}

// A dataset has no testIamPermissions, so this asks for a change of nothing.
bool Datasets::may_update(const std::string& name) {
  return api_
      .call("the dataset " + name, rest_request("PATCH", dataset_path(name), json::object()),
            {kForbidden})
      .ok();
}

}  // namespace walferry::bigquery
