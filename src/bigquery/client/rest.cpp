#include "bigquery/client/rest.h"

#include <nlohmann/json.hpp>

#include "bigquery/client/paths.h"

namespace walferry::bigquery {
namespace {

using nlohmann::json;

std::string routine_path(const TableName& name) {
  return dataset_path(name.space) + "/routines/" + percent_encode(name.table);
}

std::optional<StoredTable> table_or_none(const json& table) {
  if (table.is_null()) return std::nullopt;
  return read_json([&] { return read_table(table); });
}

// Empty if the usual roles will do.
std::string need_to_inherit(const TableName& name, const Inheritance& inheritance) {
  const StoredTable* from = inheritance.from;
  if (from == nullptr || (from->guarded.empty() && from->properties_json == "{}")) return {};
  return ownership_of(name.space,
                      "for bigquery.tables.setCategory, and the use of the taxonomies, tags and "
                      "encryption key that it carries over. Readers keep what they have meanwhile");
}

}  // namespace

Rest::Rest(std::string project, const DestinationConfig& config, HttpClient& http,
           Credentials& credentials)
    : api_(std::make_unique<Api>(std::move(project), config, http, credentials)),
      jobs_(*api_, config),
      datasets_(*api_, config.bigquery.location),
      access_(*api_, jobs_) {}

Rest::~Rest() = default;

const std::string& Rest::project() const {
  return api_->project();
}

json Rest::get(const TableName& name, const std::string& path, bool was_there) {
  const HttpReply reply =
      api_->call(name.text(), rest_request("GET", path), {kNotFound, kForbidden});
  if (reply.status == kForbidden && (was_there || !datasets_.may_be_missing(name.space))) {
    // Another thread or process may just have made the dataset.
    const HttpReply again = api_->call(
        name.text(), rest_request("GET", path), {kNotFound},
        ownership_of(name.space, "or roles/bigquery.dataEditor; if it was dropped, make it again"));
    return again.ok() ? read_reply(again, [](const json& body) { return body; }) : json();
  }
  if (!reply.ok()) return {};
  datasets_.note_present(name.space);
  return read_reply(reply, [](const json& body) { return body; });
}

std::optional<StoredTable> Rest::find(const TableName& name) {
  return table_or_none(get(name, table_path(name), false));
}

std::optional<StoredTable> Rest::find_again(const TableName& name) {
  return table_or_none(get(name, table_path(name), true));
}

std::vector<TableName> Rest::list(const std::string& dataset, std::string_view prefix) {
  std::vector<TableName> names;
  const auto add = [&](const json& table) {
    const std::string name = table.at("tableReference").at("tableId");
    if (name.starts_with(prefix)) names.push_back({dataset, name});
  };
  if (!visit_list(*api_, "the dataset " + dataset, dataset_path(dataset) + "/tables", "tables",
                  add)) {
    fail(Fault::kConfig, "BigQuery: walferry needs {}",
         ownership_of(dataset, "to list its tables"));
  }
  return names;
}

bool Rest::insert(const TableName& name, json body, std::string_view need) {
  body["tableReference"] = {
      {"projectId", project()}, {"datasetId", name.space}, {"tableId", name.table}};
  const HttpRequest request = rest_request("POST", dataset_path(name.space) + "/tables", body);
  HttpReply reply = api_->call(name.text(), request, {kNotFound, kForbidden, kExists});
  if (reply.status == kNotFound || reply.status == kForbidden) {
    datasets_.make_if_missing(name.space);
    reply = api_->call(name.text(), request, {kExists}, need);
  }
  // The table that exists may be this very one, from an attempt whose reply was lost.
  const HttpReply made =
      reply.ok() ? reply : api_->call(name.text(), rest_request("GET", table_path(name)));
  // A dataset's default lifetimes would one day delete the copy, or its rows that have not changed.
  const json lasting = read_reply(made, [&](const json& table) {
    json changes = json::object();
    if (table.value("description", "") != body.value("description", "")) return changes;
    if (table.contains("expirationTime")) changes["expirationTime"] = nullptr;
    if (table.value("timePartitioning", json::object()).contains("expirationMs")) {
      changes["timePartitioning"] = table.at("timePartitioning");
      changes["timePartitioning"]["expirationMs"] = nullptr;
    }
    return changes;
  });
  if (!lasting.empty()) patch(name, lasting);
  return reply.ok();
}

void Rest::patch(const TableName& name, const json& body) {
  api_->call(name.text(), rest_request("PATCH", table_path(name), body));
}

void Rest::create_table(const TableName& name, const TableDefinition& definition,
                        const Inheritance& inheritance) {
  std::ignore =
      insert(name, new_table_json(definition, inheritance), need_to_inherit(name, inheritance));
}

void Rest::cluster(const TableName& name, const std::vector<std::string>& fields) {
  patch(name, {{"clustering", clustering_json(fields)}});
}

void Rest::describe_table(const TableName& name, const std::string& description) {
  patch(name, {{"description", description}});
}

void Rest::keep(const TableName& name) {
  patch(name, {{"expirationTime", nullptr}});
}

void Rest::drop(const TableName& name) {
  api_->call(name.text(), rest_request("DELETE", table_path(name)), {kNotFound});
}

bool Rest::extend(const TableName& name, const StoredTable& table, std::span<const Field> added,
                  const Inheritance& inheritance) {
  const json body = extension_json(table, added, inheritance);
  if (body.empty()) return true;
  return api_
      ->call(name.text(), rest_request("PATCH", table_path(name), body, table.etag),
             {kStale, kNotFound}, need_to_inherit(name, inheritance))
      .ok();
}

bool Rest::put_view(const TableName& name, const std::string& query, const std::string& etag,
                    std::string_view description, const StoredTable* like) {
  json body = like != nullptr && etag.empty() ? json::parse(like->properties_json) : json::object();
  body["view"] = {{"query", query}, {"useLegacySql", false}};
  if (etag.empty()) {
    body["description"] = description;
    return insert(name, std::move(body), {});
  }
  const std::string need = ownership_of(
      name.space,
      "since changing a view that is authorized, or is in an authorized dataset, takes "
      "bigquery.datasets.update there; and access to the tables that the view reads");
  return api_
      ->call(name.text(), rest_request("PATCH", table_path(name), body, etag), {kStale, kNotFound},
             need)
      .ok();
}

std::optional<StoredTable> Rest::find_function(const TableName& name) {
  const json function = get(name, routine_path(name), false);
  if (function.is_null()) return std::nullopt;
  return read_json([&] {
    return StoredTable{function.at("etag"), function.value("description", ""),
                       function.value("definitionBody", "")};
  });
}

// With no declared result, BigQuery works out the columns for each query that calls it.
bool Rest::put_function(const TableName& name, std::string_view parameter, const std::string& query,
                        const std::string& etag, std::string_view description) {
  const json argument{{"name", parameter}, {"dataType", {{"typeKind", "TIMESTAMP"}}}};
  const json body{
      {"routineReference",
       {{"projectId", project()}, {"datasetId", name.space}, {"routineId", name.table}}},
      {"routineType", "TABLE_VALUED_FUNCTION"},
      {"language", "SQL"},
      {"arguments", json::array({argument})},
      {"definitionBody", query},
      {"description", description}};
  if (etag.empty()) {
    const HttpRequest request = rest_request("POST", dataset_path(name.space) + "/routines", body);
    return api_->call(name.text(), request, {kExists}).ok();
  }
  const HttpRequest request = rest_request("PUT", routine_path(name), body, etag);
  return api_->call(name.text(), request, {kStale, kNotFound}).ok();
}

void Rest::drop_function(const TableName& name) {
  api_->call(name.text(), rest_request("DELETE", routine_path(name)), {kNotFound});
}

}  // namespace walferry::bigquery
