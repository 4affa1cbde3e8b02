#include <algorithm>

#include "config/keys.h"
#include "config/sections.h"
#include "config/values.h"

namespace walferry {
namespace {

TableName read_unified_name(const Node& section) {
  const TablePattern name = at_place(section, [&] { return TablePattern::parse(section.key); });
  const bool table_fits = name.table_is_exact() || name.name().table == "*";
  if (!name.qualified() || !name.schema_is_exact() || !table_fits) {
    section.refuse(
        R"(name it [unified."database.table"], or [unified."database.*"] for many tables)");
  }
  return name.name();
}

void check_source_exists(const Node& node, const std::string& name, Words sources) {
  if (std::ranges::find(sources, name) != sources.end()) return;
  const auto meant = nearest_word(name, sources);
  node.refuse(fmt::format("there is no source {}; {}", shown(name),
                          meant ? fmt::format("did you mean {}?", *meant)
                                : "the sources are " + join_words(sources, "and")));
}

void read_members(const Node& section, Words sources, UnifiedConfig& config) {
  const Node* table = section.find("table");
  const Node* tables = section.find("tables");
  const Node* chosen = section.find("sources");
  std::vector<std::string> names(sources.begin(), sources.end());
  if (chosen != nullptr) {
    names = as_texts(*chosen);
    for (const std::string& name : names) check_source_exists(*chosen, name, sources);
  }
  if (tables != nullptr) {
    if (tables->kind != Node::Kind::kTable) {
      tables->refuse(R"(write table = "app.orders", or one per source: tables.jp = "app.orders")");
    }
    for (const Node& entry : tables->children) {
      check_source_exists(entry, entry.key, sources);
      if (std::ranges::find(names, entry.key) == names.end()) {
        entry.refuse("this source is not among `sources`; add it there, or remove this");
      }
      config.members.emplace(entry.key, as_pattern(entry));
    }
  }
  for (const std::string& name : names) {
    if (table != nullptr) config.members.emplace(name, as_pattern(*table));
    if (chosen != nullptr && !config.members.contains(name)) {
      section.refuse(fmt::format("source {} has no table here; add `table`", shown(name)));
    }
  }
  if (config.members.empty()) {
    section.refuse(R"(no source table feeds it; add table = "schema.table")");
  }
  config.members_are_listed = chosen != nullptr || table == nullptr;
}

// Two members under one record_source would overwrite each other's rows.
void check_members_differ(const Node& section, const UnifiedConfig& config) {
  const Node* given = section.find("record_source");
  const auto need = [&](std::string_view field, std::string_view members) {
    if (contains(config.record_source, field)) return;
    (given == nullptr ? section : *given)
        .refuse(fmt::format("rows of different {} would replace each other; put {} in "
                            "record_source",
                            members, field));
  };
  if (given != nullptr && config.members.size() > 1) need("{source}", "sources");
  for (const auto& [source, pattern] : config.members) {
    if (given != nullptr && !pattern.schema_is_exact()) need("{schema}", "schemas");
    if (config.name.table != "*" && !pattern.table_is_exact()) need("{table}", "tables");
  }
}

void check_view(const Node& section, const UnifiedConfig& config) {
  keys::forbid(section, keys::list("order_by", "partition_by"), "a view stores no rows");
  if (!config.keep_source_tables) {
    keys::forbid(section, keys::list("keep_source_tables"), "a view reads the sources' own tables");
  }
}

UnifiedConfig read_one(const Node& section, Words sources) {
  keys::allow_only(section, {keys::kUnified});
  UnifiedConfig config;
  config.name = read_unified_name(section);
  read_members(section, sources, config);
  if (const Node* n = section.find("kind")) {
    config.kind =
        as_choice<UnifiedKind>(*n, {{"table", UnifiedKind::kTable}, {"view", UnifiedKind::kView}});
  }
  if (const Node* n = section.find("keep_source_tables")) config.keep_source_tables = as_bool(*n);
  if (const Node* n = section.find("hash_key")) config.hash_key = as_text(*n);
  if (const Node* n = section.find("record_source")) config.record_source = as_template(*n);
  if (const Node* n = section.find("order_by")) config.order_by = read_columns(*n);
  if (const Node* n = section.find("partition_by")) config.partition_by = as_text(*n);
  if (const Node* n = section.find("evict")) config.evict = as_texts(*n);
  if (config.kind == UnifiedKind::kView) check_view(section, config);
  check_members_differ(section, config);
  return config;
}

}  // namespace

std::vector<UnifiedConfig> read_unified(const Node& section,
                                        const std::vector<SourceConfig>& sources) {
  std::vector<std::string_view> names;
  names.reserve(sources.size());
  for (const SourceConfig& source : sources) names.emplace_back(source.name);
  std::vector<UnifiedConfig> unified;
  for (const Node& entry : as_entries(section)) {
    UnifiedConfig config = read_one(entry, names);
    if (std::ranges::find(unified, config.name, &UnifiedConfig::name) != unified.end()) {
      entry.refuse("another section names the same table; keep one");
    }
    unified.push_back(std::move(config));
  }
  return unified;
}

}  // namespace walferry
