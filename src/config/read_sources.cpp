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

OnTruncate as_truncate(const Node& node) {
  return as_choice<OnTruncate>(node,
                               {{"apply", OnTruncate::kApply}, {"ignore", OnTruncate::kIgnore}});
}

std::vector<TablePattern> as_patterns(const Node& node) {
  std::vector<TablePattern> patterns;
  for (const Node* item : as_list(node)) patterns.push_back(as_pattern(*item));
  return patterns;
}

std::map<std::string, std::string> as_text_by_column(const Node& node) {
  std::map<std::string, std::string> texts;
  for (const Node& entry : as_entries(node)) texts[entry.key] = as_text(entry);
  return texts;
}

TableConfig read_table(const Node& section, DestinationKind kind) {
  keys::allow_only(section, {keys::kTable});
  TableConfig table;
  if (const Node* n = section.find("name")) table.name = as_template(*n);
  if (const Node* n = section.find("database")) table.database = as_template(*n);
  if (const Node* n = section.find("key")) table.key = read_columns(*n);
  if (const Node* n = section.find("order_by")) table.order_by = read_columns(*n);
  if (const Node* n = section.find("partition_by")) table.partition_by = as_text(*n);
  if (const Node* n = section.find("exclude_columns")) table.exclude_columns = as_texts(*n);
  if (const Node* n = section.find("include_columns")) {
    table.include_columns = as_texts(*n);
    for (const std::string& column : table.exclude_columns.value_or(std::vector<std::string>{})) {
      if (std::ranges::count(*table.include_columns, column) == 0) continue;
      n->refuse(shown(column) + " is in exclude_columns too; keep it in one of them");
    }
  }
  if (const Node* n = section.find("column_types")) table.column_types = as_text_by_column(*n);
  if (const Node* n = section.find("column_names")) table.column_names = as_text_by_column(*n);
  if (const Node* n = section.find("truncate")) table.truncate = as_truncate(*n);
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
  if (const Node* n = section.find("publication")) source.publication = as_text(*n);
  if (const Node* n = section.find("database")) source.database = as_template(*n);
  if (const Node* n = section.find("table_name")) source.table_name = as_template(*n);
  if (const Node* n = section.find("mode")) {
    source.mode = as_choice<Mode>(*n, {{"load_and_stream", Mode::kLoadAndStream},
                                       {"stream_only", Mode::kStreamOnly},
                                       {"load_only", Mode::kLoadOnly}});
  }
  if (const Node* n = section.find("on_gap")) {
    source.on_gap = as_choice<OnGap>(*n, {{"stop", OnGap::kStop}, {"reload", OnGap::kReload}});
  }
  if (const Node* n = section.find("truncate")) source.truncate = as_truncate(*n);
  if (const Node* n = section.find("max_retained_wal")) {
    const bool off = is_word(*n, "off") || is_word(*n, "0");
    source.max_retained_wal = off ? 0 : as_size(*n, kMiB, std::uint64_t{1} << 50);
  }
  if (const Node* n = section.find("table")) add_table_rules(*n, kind, source);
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
  source.url = as_url(*url, check_source_url);
  read_shared_keys(section, kind, source);
  return source;
}

}  // namespace

std::vector<std::string> read_columns(const Node& node) {
  std::vector<std::string> columns = as_texts(node);
  if (columns.empty()) node.refuse("it is empty; name at least one column, or leave it out");
  return columns;
}

std::vector<SourceConfig> read_sources(const Node& root, const std::string& name,
                                       DestinationKind kind) {
  SourceConfig shared;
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

}  // namespace walferry
