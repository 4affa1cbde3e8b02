#include <algorithm>
#include <iterator>
#include <map>

#include "config/keys.h"
#include "config/naming.h"
#include "config/sections.h"
#include "config/values.h"

namespace walferry {
namespace {

constexpr std::size_t kMaxSourceNameBytes = 63;
constexpr std::size_t kMaxSources = 1000;
constexpr auto kModes = keys::list("load_and_stream", "stream_only", "load_only");
constexpr auto kOnRemoval = keys::list("apply", "ignore");

std::vector<TablePattern> as_patterns(const Node& node) {
  std::vector<TablePattern> patterns;
  for (const Node* item : as_list(node)) patterns.push_back(as_pattern(*item));
  return patterns;
}

std::vector<std::string> read_columns(const Node& node) {
  std::vector<std::string> columns = as_texts(node);
  if (columns.empty()) node.refuse("it is empty; name at least one column, or leave it out");
  return columns;
}

std::map<std::string, std::string> as_text_by_column(const Node& node) {
  std::map<std::string, std::string> texts;
  for (const Node& entry : as_entries(node)) texts[entry.key] = as_text(entry);
  return texts;
}

Retention as_retention(const Node& node) {
  if (is_word(node, "forever")) return kForever;
  if (is_word(node, "off")) return kNoHistory;
  const std::string text = node.kind == Node::Kind::kText ? as_text(node) : "";
  if (text.empty() || !is_digit(text.front())) {
    node.refuse(R"(say how long versions are kept, as in "30d"; or "forever", or "off")");
  }
  return std::chrono::ceil<Retention>(as_duration(node, std::chrono::seconds(1), kLongestAge));
}

// Its bytes are taken as they are, so that others can make the same hashes.
HashSecret as_secret(const Node& node) {
  // as_text would quote a number in its refusal.
  if (node.kind != Node::Kind::kText) node.refuse("a secret is a text in quotes");
  return HashSecret(as_text(node));
}

// For a table's settings, or a source's.
void read_what_is_kept(const Node& section, auto& settings) {
  section.read("truncate", settings.truncate, as_choice<OnRemoval>, kOnRemoval);
  section.read("delete", settings.on_delete, as_choice<OnRemoval>, kOnRemoval);
  section.read("drop_partition", settings.drop_partition, as_choice<OnRemoval>, kOnRemoval);
  section.read("history", settings.history, as_retention);
}

TableConfig read_table(const Node& section, DestinationKind kind) {
  keys::allow_only(section, {keys::kTable});
  TableConfig table;
  section.read("name", table.name, as_template);
  section.read("database", table.database, as_template);
  section.read("key", table.key, read_columns);
  section.read("order_by", table.order_by, read_columns);
  section.read("partition_by", table.partition_by, as_text);
  section.read("columns", table.columns, read_columns);
  section.read("hash_columns", table.hash_columns, as_texts);
  section.read("exclude_columns", table.exclude_columns, as_texts);
  if (const Node* n = section.find("include_columns")) {
    table.include_columns = as_texts(*n);
    for (const std::string& column : table.exclude_columns.value_or(std::vector<std::string>{})) {
      if (std::ranges::count(*table.include_columns, column) == 0) continue;
      n->refuse(shown(column) + " is in exclude_columns too; keep it in one of them");
    }
  }
  section.read("column_types", table.column_types, as_text_by_column);
  section.read("column_names", table.column_names, as_text_by_column);
  read_what_is_kept(section, table);
  if (const Node* n = section.find("max_staleness")) {
    if (kind != DestinationKind::kBigQuery) {
      n->refuse("it applies to BigQuery, and the destination is ClickHouse; remove it");
    }
    table.max_staleness = as_seconds(*n, kLongestAge);
  }
  return table;
}

void add_table_rules(const Node& section, DestinationKind kind, SourceConfig& source) {
  if (section.kind != Node::Kind::kTable) {
    section.refuse(R"(to choose tables write `tables`; one table's settings go under [table."t"])");
  }
  for (const Node& entry : section.children) {
    source.table_rules.push_back({at_place(entry, [&] { return TablePattern::parse(entry.key); }),
                                  read_table(entry, kind), !source.name.empty()});
    const auto& hashed = source.table_rules.back().settings.hash_columns;
    if (hashed && !hashed->empty() && source.hash_secret.empty()) {
      entry.find("hash_columns")
          ->refuse(R"(it needs a secret; put hash_secret = "${HASH_SECRET}" at the top of the )"
                   "file, and make one with `openssl rand -hex 32`");
    }
  }
  std::ranges::stable_sort(source.table_rules, {},
                           [](const TableRule& rule) { return rule.pattern.specificity(); });
}

// Reads, over what `source` already has, the keys that may also be given once for all sources.
void read_shared_keys(const Node& section, DestinationKind kind, SourceConfig& source) {
  if (const Node* n = section.find("tables")) {
    source.tables = as_patterns(*n);
    if (source.tables.empty()) n->refuse("it is empty; leave it out to take every table");
  }
  // A source's own list must not let in what is excluded for all of them.
  if (const Node* n = section.find("exclude_tables")) {
    std::ranges::move(as_patterns(*n), std::back_inserter(source.exclude_tables));
  }
  section.read("publication", source.publication, as_text);
  section.read("database", source.database, as_template);
  section.read("table_name", source.table_name, as_template);
  section.read("mode", source.mode, as_choice<Mode>, kModes);
  section.read("on_gap", source.on_gap, as_choice<OnGap>, keys::list("stop", "reload"));
  read_what_is_kept(section, source);
  if (const Node* n = section.find("max_retained_wal")) {
    const bool off = is_word(*n, "off") || is_word(*n, "0");
    source.max_retained_wal = off ? 0 : as_size(*n, kMiB, std::uint64_t{1} << 50);
  }
  if (const Node* n = section.find("table")) add_table_rules(*n, kind, source);
  if (const Node* n = section.find("types")) {
    for (const auto& [name, type] : as_text_by_column(*n)) source.types[name] = type;
  }
}

void check_source_name(const Node& section) {
  // A slash separates the parts of the keys under which progress is stored.
  const bool usable = std::ranges::none_of(
      section.key, [](char c) { return c == '/' || static_cast<unsigned char>(c) < 0x20; });
  if (section.key.empty() || section.key.size() > kMaxSourceNameBytes || !usable) {
    section.refuse(
        "a source's name has 1 to 63 bytes, with no / or control character; choose one with "
        "[sources.NAME] in a file");
  }
}

SourceConfig read_source(const Node& section, DestinationKind kind, SourceConfig source) {
  if (section.kind != Node::Kind::kTable) {
    section.refuse(R"(each source is a section: write [sources.NAME], and url = "..." below it)");
  }
  check_source_name(section);
  keys::allow_only(section, {keys::kOneSource, keys::kAnySource});
  source.name = section.key;
  const Node* url = section.find("url");
  if (url == nullptr) section.refuse(R"(it has no url; add url = "postgres://user@host/database")");
  source.url = as_checked_url(*url, check_source_url);
  if (const Node* n = section.find("password_command")) {
    if (n->kind != Node::Kind::kText || trim(n->text).empty() ||
        n->text.find('\0') != std::string::npos) {
      n->refuse("it is one command in quotes, which /bin/sh runs");
    }
    // The shell fills in variables itself, and so takes no value for a part of the command.
    source.password_command = n->text;
  }
  read_shared_keys(section, kind, source);
  return source;
}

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
  section.read("kind", config.kind, as_choice<UnifiedKind>, keys::list("table", "view"));
  section.read("keep_source_tables", config.keep_source_tables, as_bool);
  section.read("hash_key", config.hash_key, as_text);
  section.read("record_source", config.record_source, as_template);
  section.read("order_by", config.order_by, read_columns);
  section.read("partition_by", config.partition_by, as_text);
  section.read("evict", config.evict, as_texts);
  section.read("history", config.history, as_retention);
  if (config.kind == UnifiedKind::kView) check_view(section, config);
  check_members_differ(section, config);
  return config;
}

}  // namespace

std::vector<SourceConfig> read_sources(const Node& root, const std::string& name,
                                       DestinationKind kind) {
  SourceConfig shared;
  root.read("hash_secret", shared.hash_secret, as_secret);
  read_shared_keys(root, kind, shared);
  const Node* section = root.find("sources");
  if (section == nullptr || (section->kind == Node::Kind::kTable && section->children.empty())) {
    root.refuse(R"(there is no source; add [sources.NAME], and url = "postgres://..." below it)");
  }
  if (section->kind != Node::Kind::kTable) {
    section->refuse("each source is a section of its own; write [sources.NAME]");
  }
  if (section->children.size() > kMaxSources) {
    section->refuse("one process takes at most 1,000 sources; split them over several");
  }
  std::vector<SourceConfig> sources;
  sources.reserve(section->children.size());
  std::map<std::string, std::string> slots;
  for (const Node& entry : section->children) {
    sources.push_back(read_source(entry, kind, shared));
    const auto [slot, is_free] = slots.try_emplace(slot_name(name, entry.key), entry.key);
    if (is_free) continue;
    entry.refuse(fmt::format("it and the source {} come to one slot name, {}; rename one of them",
                             shown(slot->second), slot->first));
  }
  return sources;
}

std::vector<UnifiedConfig> read_unified(const Node& section,
                                        const std::vector<SourceConfig>& sources) {
  std::vector<std::string_view> names(sources.size());
  std::ranges::transform(sources, names.begin(), &SourceConfig::name);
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
