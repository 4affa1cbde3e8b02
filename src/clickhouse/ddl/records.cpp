#include "clickhouse/ddl/records.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/schema_json.h"

namespace walferry::clickhouse {
namespace {

using nlohmann::json;

// In the order of Role.
constexpr std::array<std::string_view, 11> kRoleNames = {
    "",      "table", "unified",  "distributed", "current",      "union",
    "state", "fresh", "versions", "history",     "history union"};

constexpr std::array<std::pair<const char*, std::string Marker::*>, 12> kMarkerFields = {{
    {"id", &Marker::id},
    {"owner", &Marker::owner},
    {"layout", &Marker::layout},
    {"shards", &Marker::shards},
    {"hash_key", &Marker::hash_key},
    {"stamp", &Marker::stamp},
    {"years", &Marker::years},
    {"time_type", &Marker::time_type},
    {"date_type", &Marker::date_type},
    {"origin", &Marker::origin},
    {"pipe", &Marker::pipe},
    {"replicated", &Marker::replicated},
}};

std::string dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::string text_at(const json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

StoredType known_type(const std::string& name) {
  const auto type = parse_type(name);
  if (!type) fail(Fault::kConfig, "a member has the type {}; use a newer walferry", name);
  return *type;
}

}  // namespace

void to_json(json& entry, const Member::Claim& claim) {
  entry = json::array({claim.name, claim.type.text()});
  if (!claim.mark.empty()) entry[2]["mark"] = claim.mark;
  if (claim.stored) entry[2]["stored"] = claim.stored->text();
}

void from_json(const json& entry, Member::Claim& claim) {
  claim = {entry.at(0).get<std::string>(), known_type(entry.at(1).get<std::string>())};
  if (entry.size() < 3) return;
  claim.mark = text_at(entry[2], "mark");
  if (entry[2].contains("stored")) claim.stored = known_type(text_at(entry[2], "stored"));
}

// These names are the stored keys.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Member, record_source, owner, columns, key, hash_key, floor,
                                   table, fresh, native_types, exact)

std::string format_marker(const Marker& marker) {
  std::string text =
      fmt::format("{}\"{}\"", kMarkerPrefix, kRoleNames.at(static_cast<std::size_t>(marker.role)));
  for (const auto& [key, field] : kMarkerFields) {
    if (!(marker.*field).empty()) text += fmt::format(",\"{}\":{}", key, dump(marker.*field));
  }
  return text + "}";
}

Marker parse_marker(std::string_view comment) {
  if (!comment.starts_with(kMarkerPrefix)) return {};
  const json object = json::parse(comment, nullptr, false);
  const auto* role = std::ranges::find(kRoleNames, text_at(object, "walferry"));
  if (role == kRoleNames.end() || role->empty()) return {};
  Marker marker{.role = static_cast<Role>(role - kRoleNames.begin())};
  for (const auto& [key, field] : kMarkerFields) marker.*field = text_at(object, key);
  return marker;
}

std::string format_member(const Member& member) {
  return dump_exactly(member);
}

Member parse_member(std::string_view text) {
  try {
    json object = parse_exactly(text);
    // Older entries lack these.
    for (const char* flag : {"fresh", "native_types", "exact"}) object.emplace(flag, false);
    return object.get<Member>();
  } catch (const json::exception& error) {
    fail(Fault::kConfig, "a row of _walferry_members is unreadable ({}); use a newer walferry",
         error.what());
  }
}

}  // namespace walferry::clickhouse
