#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

// For the documents that scripts read. Fields may be added to those, and never changed.
#include "model/not_copied.h"

namespace walferry::observe {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, which a source's names can have, become U+FFFD.
[[nodiscard]] inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <typename Value>
[[nodiscard]] Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

[[nodiscard]] inline Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

// Empty for null.
[[nodiscard]] inline std::string text_at(const Json& json, const char* key) {
  return json.at(key).is_null() ? "" : json.at(key).get<std::string>();
}

[[nodiscard]] Json list_of(const auto& items, const auto& write) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(write(item));
  return list;
}

[[nodiscard]] inline Json not_copied_json(const NotCopied& entry) {
  return {{"schema", entry.table.space}, {"table", entry.table.table}, {"reason", entry.reason}};
}

}  // namespace walferry::observe
