#include "model/schema_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/utf8.h"

namespace walferry {
namespace {

using nlohmann::json;

// In the order of Kind.
constexpr std::array<std::string_view, 20> kKindNames = {
    "bool",    "int16",     "int32",       "int64", "uint32", "uint64", "float32",
    "float64", "numeric",   "money",       "text",  "bytes",  "uuid",   "date",
    "time",    "timestamp", "timestamptz", "json",  "enum",   "other"};

// In the order of Form.
constexpr std::array<std::string_view, 7> kFormNames = {"plain",  "padded",   "interval", "vector",
                                                        "hstore", "geometry", "geography"};

template <typename Enum>
Enum named(const auto& names, const std::string& name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail(Fault::kConfig, "stored state has the unknown column kind \"{}\"; use a newer walferry",
         name);
  }
  return static_cast<Enum>(found - names.begin());
}

std::optional<std::string> optional_text(const json& object, const char* key) {
  if (!object.contains(key)) return std::nullopt;
  return object.at(key).get<std::string>();
}

// These visit the keys that are always there, each with its member, for writing and for reading.
void column_fields(auto& column, const auto& visit) {
  visit("id", column.id);
  visit("name", column.name);
  visit("array", column.type.array);
  visit("precision", column.type.precision);
  visit("scale", column.type.scale);
  visit("type", column.type.name);
  visit("nullable", column.nullable);
  visit("type_override", column.type_override);
  visit("locates", column.locates);
}

void spec_fields(auto& spec, const auto& visit) {
  visit("name", spec.name);
  visit("owner", spec.owner);
  visit("columns", spec.columns);
  visit("key", spec.key);
  visit("order_by", spec.order_by);
  visit("partition_by", spec.partition_by);
  visit("hash_key", spec.hash_key);
  visit("native_arrays", spec.native_arrays);
  visit("clickpipes_columns", spec.clickpipes_columns);
  visit("max_staleness_seconds", spec.max_staleness_seconds);
}

std::string escape(std::string_view text) {
  return replace_bytes(
      text, [](char32_t character) { return character != 0; },
      [](unsigned char byte) { return fmt::format("{}{:02x}", '\0', byte); });
}

std::string unescape(std::string_view text) {
  constexpr std::size_t kEscapeSize = 3;
  std::string plain;
  for (std::size_t at = text.find('\0');
       at != std::string_view::npos && at + kEscapeSize <= text.size(); at = text.find('\0')) {
    unsigned char byte = 0;
    std::from_chars(text.data() + at + 1, text.data() + at + kEscapeSize, byte, 16);
    plain.append(text.substr(0, at)).push_back(static_cast<char>(byte));
    text.remove_prefix(at + kEscapeSize);
  }
  return plain.append(text);
}

void change_strings(json& value, std::string (*change)(std::string_view)) {
  if (value.is_string()) value = change(value.get_ref<const std::string&>());
  if (!value.is_structured()) return;
  for (json& part : value) change_strings(part, change);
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
  column_fields(column, [&](const char* key, const auto& member) { json[key] = member; });
  json["kind"] = kKindNames.at(static_cast<std::size_t>(column.type.kind));
  if (column.backfill) json["backfill"] = *column.backfill;
  if (column.foreign_values) json["foreign_values"] = true;
  if (!column.hashed.empty()) json["hashed"] = column.hashed;
  const Type& type = column.type;
  if (type.form != Form::kPlain) json["form"] = kFormNames.at(static_cast<std::size_t>(type.form));
  if (type.modifier != 0) json["modifier"] = type.modifier;
  if (!type.labels.empty()) json["labels"] = type.labels;
}

void from_json(const json& json, Column& column) {
  column_fields(column, [&](const char* key, auto& member) { json.at(key).get_to(member); });
  column.type.kind = named<Kind>(kKindNames, json.at("kind").get<std::string>());
  column.type.form = named<Form>(kFormNames, json.value("form", "plain"));
  column.type.modifier = json.value("modifier", 0);
  column.type.labels = json.value("labels", std::vector<std::string>());
  column.foreign_values = json.value("foreign_values", false);
  column.hashed = json.value("hashed", "");
  column.backfill = optional_text(json, "backfill");
}

void to_json(json& json, const TableSpec& spec) {
  spec_fields(spec, [&](const char* key, const auto& member) { json[key] = member; });
  json["fresh"] = spec.fresh;
  if (spec.native_types) json["native_types"] = true;
  if (spec.pipe_types) json["pipe_types"] = true;
  if (spec.history != 0) json["history"] = spec.history;
  if (spec.text_arrays) json["text_arrays"] = true;
  if (spec.record_source) json["record_source"] = *spec.record_source;
}

void from_json(const json& json, TableSpec& spec) {
  spec_fields(spec, [&](const char* key, auto& member) { json.at(key).get_to(member); });
  spec.fresh = json.value("fresh", false);
  spec.native_types = json.value("native_types", false);
  spec.pipe_types = json.value("pipe_types", false);
  spec.history = json.value("history", 0U);
  spec.text_arrays = json.value("text_arrays", false);
  spec.record_source = optional_text(json, "record_source");
}

std::string dump_exactly(json value) {
  change_strings(value, escape);
  return value.dump();
}

json parse_exactly(std::string_view text) {
  json value = json::parse(text);
  change_strings(value, unescape);
  return value;
}

}  // namespace walferry
