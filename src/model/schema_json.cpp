#include "model/schema_json.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

#include "base/error.h"

namespace walferry {
namespace {

using nlohmann::json;

// In the order of Kind.
constexpr std::array<std::string_view, 20> kKindNames = {
    "bool",    "int16",     "int32",       "int64", "uint32", "uint64", "float32",
    "float64", "numeric",   "money",       "text",  "bytes",  "uuid",   "date",
    "time",    "timestamp", "timestamptz", "json",  "enum",   "other"};

Kind kind_named(const std::string& name) {
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) {
    fail(Fault::kConfig, "stored state has the unknown column kind \"{}\"; use a newer walferry",
         name);
  }
  return static_cast<Kind>(found - kKindNames.begin());
}

std::optional<std::string> optional_text(const json& object, const char* key) {
  if (!object.contains(key)) return std::nullopt;
  return object.at(key).get<std::string>();
}

}  // namespace

void to_json(json& json, const Version& version) {
  json = {version.commit, version.change};
}

void from_json(const json& json, Version& version) {
  version = {json.at(0).get<std::uint64_t>(), json.at(1).get<Lsn>()};
}

void to_json(json& json, const TableName& name) {
  json = json::array({name.space, name.table});
}

void from_json(const json& json, TableName& name) {
  name = {json.at(0).get<std::string>(), json.at(1).get<std::string>()};
}

void to_json(json& json, const Column& column) {
  json["id"] = column.id;
  json["name"] = column.name;
  json["kind"] = kKindNames.at(static_cast<std::size_t>(column.type.kind));
  json["array"] = column.type.array;
  json["precision"] = column.type.precision;
  json["scale"] = column.type.scale;
  json["type"] = column.type.name;
  json["nullable"] = column.nullable;
  json["type_override"] = column.type_override;
  json["locates"] = column.locates;
  if (column.backfill) json["backfill"] = *column.backfill;
}

void from_json(const json& json, Column& column) {
  json.at("id").get_to(column.id);
  json.at("name").get_to(column.name);
  column.type.kind = kind_named(json.at("kind").get<std::string>());
  json.at("array").get_to(column.type.array);
  json.at("precision").get_to(column.type.precision);
  json.at("scale").get_to(column.type.scale);
  json.at("type").get_to(column.type.name);
  json.at("nullable").get_to(column.nullable);
  json.at("type_override").get_to(column.type_override);
  json.at("locates").get_to(column.locates);
  column.backfill = optional_text(json, "backfill");
}

void to_json(json& json, const TableSpec& spec) {
  json["name"] = spec.name;
  json["owner"] = spec.owner;
  json["columns"] = spec.columns;
  json["key"] = spec.key;
  json["order_by"] = spec.order_by;
  json["partition_by"] = spec.partition_by;
  json["hash_key"] = spec.hash_key;
  json["native_arrays"] = spec.native_arrays;
  json["clickpipes_columns"] = spec.clickpipes_columns;
  json["fresh"] = spec.fresh;
  json["max_staleness_seconds"] = spec.max_staleness_seconds;
  if (spec.record_source) json["record_source"] = *spec.record_source;
}

void from_json(const json& json, TableSpec& spec) {
  json.at("name").get_to(spec.name);
  json.at("owner").get_to(spec.owner);
  json.at("columns").get_to(spec.columns);
  json.at("key").get_to(spec.key);
  json.at("order_by").get_to(spec.order_by);
  json.at("partition_by").get_to(spec.partition_by);
  json.at("hash_key").get_to(spec.hash_key);
  json.at("native_arrays").get_to(spec.native_arrays);
  json.at("clickpipes_columns").get_to(spec.clickpipes_columns);
  spec.fresh = json.value("fresh", false);
  json.at("max_staleness_seconds").get_to(spec.max_staleness_seconds);
  spec.record_source = optional_text(json, "record_source");
}

}  // namespace walferry
