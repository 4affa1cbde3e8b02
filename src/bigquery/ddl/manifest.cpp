#include "bigquery/ddl/manifest.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/schema_json.h"

namespace walferry::bigquery {
namespace {

using nlohmann::json;

constexpr std::string_view kMarker = "-- Written by walferry, which reads this line: ";
constexpr int kFormat = 1;

Field read_field(const json& name, const json& type) {
  return {name, parse_type(type.get<std::string>()).value()};
}

// A view's text is limited to 256 K characters, hence arrays in place of objects.
json write_columns(const Member& member) {
  json columns = json::array();
  for (const MemberColumn& column : member.columns) {
    json& entry = columns.emplace_back(
        json::array({column.id, column.name, column.source_type, column.number, column.field.name,
                     type_name(column.field.type), column.backfill}));
    if (column.previous) {
      entry.push_back(column.previous->name);
      entry.push_back(type_name(column.previous->type));
    }
  }
  return {{"columns", columns}, {"key", member.key}, {"retired", member.retired}};
}

void read_columns(const json& stored, Member& member) {
  stored.at("key").get_to(member.key);
  stored.at("retired").get_to(member.retired);
  for (const json& entry : stored.at("columns")) {
    member.columns.push_back({entry.at(0), entry.at(1), entry.at(2), entry.at(3),
                              read_field(entry.at(4), entry.at(5)), std::nullopt, entry.at(6)});
    if (entry.size() > 7) member.columns.back().previous = read_field(entry.at(7), entry.at(8));
  }
  for (const std::size_t position : member.key) std::ignore = member.columns.at(position);
}

// Most members have the same columns, which are then written once.
json write_generation(const Generation& generation) {
  json layouts = json::array();
  json members = json::array();
  for (const Member& member : generation.members) {
    const json layout = write_columns(member);
    const auto index = std::find(layouts.begin(), layouts.end(), layout) - layouts.begin();
    layouts[index] = layout;
    members.push_back(json::array({member.record_source, member.owner, index, member.floor.version,
                                   member.floor.earlier, member.floor.effective_at, member.view}));
    if (member.leaving) members.back().push_back(true);
  }
  return {{"table", generation.table},
          {"layouts", layouts},
          {"members", members},
          {"clustering", generation.clustering},
          {"max_staleness", generation.max_staleness},
          {"replaced_at", generation.replaced_at}};
}

Generation read_generation(const json& stored) {
  Generation generation{stored.at("table"),
                        {},
                        stored.at("clustering"),
                        stored.at("max_staleness"),
                        stored.at("replaced_at")};
  for (const json& entry : stored.at("members")) {
    generation.members.push_back({.record_source = entry.at(0),
                                  .owner = entry.at(1),
                                  .floor = {entry.at(3), entry.at(4), entry.at(5)},
                                  .view = entry.at(6),
                                  .leaving = entry.size() > 7 && entry.at(7).get<bool>()});
    read_columns(stored.at("layouts").at(entry.at(2).get<size_t>()), generation.members.back());
  }
  return generation;
}

}  // namespace

Generation* Manifest::find(const TableName& table) {
  return const_cast<Generation*>(std::as_const(*this).find(table));
}

const Generation* Manifest::find(const TableName& table) const {
  if (!empty() && live.table == table) return &live;
  return pending && pending->table == table ? &*pending : nullptr;
}

const Member* Manifest::writer(const TableName& table, const TableSpec& spec) const {
  const Generation* generation = find(table);
  const Member* member = generation == nullptr
                             ? nullptr
                             : find_member(generation->members, spec.record_source.value_or(""));
  return member == nullptr || member->leaving ? nullptr : member;
}

std::string manifest_comment(const Manifest& manifest) {
  json stored{{"format", kFormat},
              {"shape", manifest.kind},
              {"name", manifest.name},
              {"hash_key", manifest.hash_key},
              {"live", write_generation(manifest.live)},
              {"discarded", manifest.discarded}};
  if (manifest.pending) stored["pending"] = write_generation(*manifest.pending);
  // Pure ASCII has nothing that could end the comment.
  return fmt::format("{}{}\n", kMarker, stored.dump(-1, ' ', true, json::error_handler_t::replace));
}

std::optional<Manifest> read_manifest(const TableName& view, std::string_view query) {
  if (!query.starts_with(kMarker)) return std::nullopt;
  query.remove_prefix(kMarker.size());
  try {
    const json stored = json::parse(query.substr(0, query.find('\n')));
    if (stored.at("format") != kFormat) {
      fail(Fault::kConfig, "the view {} was written by a newer walferry; upgrade this one",
           view.text());
    }
    Manifest manifest{stored.at("shape"),    stored.at("name"),
                      stored.at("hash_key"), read_generation(stored.at("live")),
                      std::nullopt,          stored.at("discarded")};
    if (stored.contains("pending")) manifest.pending = read_generation(stored.at("pending"));
    return manifest;
  } catch (const Error&) {
    throw;
  } catch (const std::exception&) {
    fail(Fault::kConfig,
         "the first line of the view {} has been edited; drop the view, and run "
         "`walferry resync`",
         view.text());
  }
}

}  // namespace walferry::bigquery
