#include "bigquery/client/table_resource.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "bigquery/client/api.h"
#include "bigquery/staleness.h"
#include "model/values.h"

namespace walferry::bigquery {
namespace {

using nlohmann::json;

// The last is a newer spelling of the one before it.
constexpr std::array kGuardKeys = {"policyTags", "dataGovernanceTagsInfo", "dataPolicies",
                                   "dataPolicyList"};
constexpr std::array kPropertyKeys = {"labels", "resourceTags", "encryptionConfiguration",
                                      "friendlyName"};

// A guard that has been taken off can remain as {"names": []}.
bool has_content(const json& value) {
  return value.is_structured() ? std::any_of(value.begin(), value.end(), has_content)
                               : !value.is_null();
}

json guards_of(const json& field) {
  json guards = json::object();
  for (const char* key : kGuardKeys) {
    if (field.contains(key) && has_content(field.at(key))) guards[key] = field.at(key);
  }
  if (guards.contains("dataPolicies")) guards.erase("dataPolicyList");
  return guards;
}

json field_json(const Field& field, bool required) {
  const char* mode = required ? "REQUIRED" : "NULLABLE";
  json entry{{"name", field.name},
             {"type", type_name({field.type.scalar})},
             {"mode", field.type.repeated ? "REPEATED" : mode}};
  // A dataset's default collation would make 'a' and 'A' one key, and rules out clustering.
  if (field.type.scalar == Scalar::kString) entry["collation"] = "";
  return entry;
}

void inherit_fields(json& schema, const Inheritance& inheritance) {
  if (inheritance.from == nullptr) return;
  const json before = json::parse(inheritance.from->schema_json);
  std::map<std::string, const json*> forebears;
  for (const json& field : before.at("fields")) forebears[field.at("name")] = &field;
  std::map<std::string, json*> fields;
  for (json& field : schema.at("fields")) fields[field.at("name")] = &field;

  std::set<std::string> done;
  for (const Heir& heir : inheritance.heirs) {
    if (!fields.contains(heir.field) || !forebears.contains(heir.forebear)) continue;
    json& field = *fields.at(heir.field);
    const json& forebear = *forebears.at(heir.forebear);
    if (!heir.shared && forebear.contains("description") && !field.contains("description")) {
      field["description"] = forebear.at("description");
    }
    const json guards = guards_of(forebear);
    if (guards.empty() || !done.insert(heir.field).second || guards == guards_of(field)) continue;
    if (inheritance.whole || guards_of(field).empty()) field.update(guards);
  }
}

json partitioning_json(const Partitioning& partitioning) {
  if (!partitioning.unit.empty()) {
    return {{"timePartitioning", {{"type", partitioning.unit}, {"field", partitioning.field}}}};
  }
  const auto [start, end, width] = partitioning.range;
  const json range{{"start", std::to_string(start)},
                   {"end", std::to_string(end)},
                   {"interval", std::to_string(width)}};
  return {{"rangePartitioning", {{"field", partitioning.field}, {"range", range}}}};
}

}  // namespace

StoredTable read_table(const json& table) {
  const json schema = table.value("schema", json::object());
  const std::string created = table.value("creationTime", "");
  StoredTable stored{table.at("etag"),
                     table.value("description", ""),
                     table.value("view", json::object()).value("query", ""),
                     known_fields(schema),
                     schema.dump(),
                     table.contains("expirationTime"),
                     values::parse_number<std::uint64_t>(created).value_or(0),
                     staleness_seconds(table.value("maxStaleness", ""))};
  for (const json& field : schema.value("fields", json::array())) {
    if (!guards_of(field).empty()) stored.guarded.push_back(field.at("name"));
  }
  json properties = json::object();
  for (const char* key : kPropertyKeys) {
    if (table.contains(key) && has_content(table.at(key))) properties[key] = table.at(key);
  }
  stored.properties_json = properties.dump();
  return stored;
}

json new_table_json(const TableDefinition& definition, const Inheritance& inheritance) {
  json body = inheritance.whole ? json::parse(inheritance.from->properties_json) : json::object();
  body["description"] = definition.description;
  body["defaultCollation"] = "";
  for (const Field& field : definition.fields) {
    const bool in_key = std::ranges::count(definition.key, field.name) > 0;
    body["schema"]["fields"].push_back(field_json(field, in_key));
  }
  inherit_fields(body["schema"], inheritance);
  if (!definition.key.empty()) body["tableConstraints"]["primaryKey"]["columns"] = definition.key;
  if (!definition.clustering.empty()) body["clustering"] = clustering_json(definition.clustering);
  if (!definition.partitioning.field.empty()) {
    body.update(partitioning_json(definition.partitioning));
  }
  return body;
}

json extension_json(const StoredTable& table, std::span<const Field> added,
                    const Inheritance& inheritance) {
  const json present = json::parse(table.schema_json);
  json schema = present;
  for (const Field& field : added) schema["fields"].push_back(field_json(field, false));
  inherit_fields(schema, inheritance);
  json body = json::object();
  if (inheritance.whole && inheritance.from->properties_json != table.properties_json) {
    body = json::parse(inheritance.from->properties_json);
  }
  if (schema != present) body["schema"] = schema;
  return body;
}

json clustering_json(const std::vector<std::string>& fields) {
  return fields.empty() ? json() : json{{"fields", fields}};
}

}  // namespace walferry::bigquery
