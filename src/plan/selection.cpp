#include "plan/selection.h"

#include <algorithm>
#include <variant>

#include "base/each_of.h"
#include "base/error.h"
#include "plan/history_plan.h"
#include "plan/left_out.h"
#include "plan/table_plan.h"
#include "postgres/client/sql.h"

namespace walferry {
namespace {

using postgres::Catalog;
using postgres::Oid;
using postgres::SourceTable;
using postgres::TableEntry;

const TablePattern& member_pattern(const UnifiedConfig& unified) {
  return unified.members.begin()->second;
}

bool is_named(const SourceSetup& setup, const TableName& name) {
  const auto names = [&](const TablePattern& p) { return p.exact() && p.matches(name); };
  return std::ranges::any_of(setup.source.tables, names) ||
         std::ranges::any_of(setup.unified, names, member_pattern);
}

bool in_tables(const SourceSetup& setup, const TableName& name) {
  return setup.source.tables.empty() || any_matches(setup.source.tables, name);
}

// Whether a pattern or the user's publication takes the table in, though nothing names it.
bool is_matched(const SourceSetup& setup, const TableEntry& entry) {
  return in_tables(setup, entry.name) && entry.parent == 0 &&
         (setup.source.publication.empty() || entry.covered);
}

bool is_chosen(const SourceSetup& setup, const Catalog& catalog, const TableEntry& entry) {
  if (any_matches(setup.source.exclude_tables, entry.name)) return false;
  if (is_named(setup, entry.name)) return true;
  if (!setup.source.publication.empty() && entry.listed) return in_tables(setup, entry.name);
  const auto names_schema = [&](const TablePattern& pattern) {
    return pattern.schema_is_exact() && pattern.matches(entry.name);
  };
  const bool asked_for =
      (is_tool_schema(entry.name.space) || is_supabase_schema(catalog, entry.name.space)) &&
      std::ranges::any_of(setup.source.tables, names_schema);
  return is_matched(setup, entry) && (asked_for || reason_to_leave_out(catalog, entry).empty());
}

bool streams_inserts(const Catalog& catalog, const Known& known) {
  const postgres::Publication& inserts = catalog.inserts;
  if (inserts.oid == 0) return !known.insert_publication && catalog.may_create_publication;
  return known.insert_publication.value_or(inserts.oid) == inserts.oid && inserts.inserts &&
         inserts.via_root;
}

class Selector {
 public:
  Selector(const SourceSetup& setup, const Catalog& catalog, const Known& known)
      : setup_(setup),
        source_(setup.source),
        catalog_(catalog),
        known_(known.tables),
        streams_inserts_(streams_inserts(catalog, known)),
        exclusions_(decide_exclusions(source_, catalog, known)) {
    for (const auto& [key, state] : known_) known_tables_.insert(state->source_table);
    selection_.unmatched = match_settings(source_, catalog, known, exclusions_);
    selection_.exclusions = std::move(exclusions_.record);
  }

  Selection run() {
    auto tables = each_of(catalog_.tables, [](const auto& entry) { return &entry.second; });
    // Parents first.
    std::ranges::stable_sort(
        tables, {}, [](const SourceTable* table) { return table->entry.ancestors.size(); });
    for (const SourceTable* table : tables) {
      if (needs_own_copy(table->entry)) add_table(*table);
    }
    for (DesiredTable& history : histories_) claim_history(std::move(history));
    for (const TablePattern& pattern : source_.tables) expect_match(pattern, "tables");
    for (const TableRule& rule : source_.table_rules) {
      if (!rule.own || has_matched(selection_.exclusions, rule.pattern)) continue;
      expect_match(rule.pattern, "the settings for table");
    }
    for (const UnifiedConfig& unified : setup_.unified) {
      if (unified.members_are_listed) {
        expect_match(member_pattern(unified), "unified " + unified.name.text() + ": table");
      }
    }
    list_not_copied();
    for (const auto& [key, copy] : known_) {
      if (!selection_.desired.contains(key)) warn_of_plain_values(*copy);
    }
    return std::move(selection_);
  }

 private:
  // An inheritance child does not, if a parent's copy has all that is in it.
  [[nodiscard]] bool needs_own_copy(const TableEntry& entry) const {
    return !in_parents_.contains(entry.oid) || is_named(setup_, entry.name) ||
           known_tables_.contains(entry.name);
  }

  // Nothing changes a copy that is no longer followed.
  void warn_of_plain_values(const TableRecord& copy) {
    const auto decided = exclusions_.tables.find(copy.shape.oid);
    if (decided == exclusions_.tables.end()) return;
    for (const Column& column : copy.spec.columns) {
      if (decided->second.columns.contains(column.id) ||
          (decided->second.hashed.contains(column.id) && column.hashed.empty())) {
        selection_.notices.push_back(fmt::format(
            "{}: {} is not followed now, so it still has the values of {}, which is excluded or "
            "hashed; have it followed again, or drop it",
            copy.source_table.text(), copy.spec.name.text(), column.name));
      }
    }
  }

  void list_not_copied() {
    std::map<TableName, std::string> reasons;
    for (const Refusal& refusal : selection_.refused) {
      if (!refusal.history) reasons[refusal.table] = refusal.reason;
    }
    for (const auto& [oid, entry] : catalog_.entries) {
      // A child's rows count as its parent's.
      if (catalog_.tables.contains(oid) || !entry.ancestors.empty() || !is_matched(setup_, entry) ||
          any_matches(source_.exclude_tables, entry.name)) {
        continue;
      }
      reasons[entry.name] =
          fmt::format("{}; name it in `tables` to copy it", reason_to_leave_out(catalog_, entry));
    }
    for (auto& [table, reason] : reasons) selection_.not_copied.push_back({table, reason});
  }

  void add_table(const SourceTable& table) {
    const TableName& name = table.entry.name;
    const TableConfig settings = table_settings(source_, name);
    TableConfig of_history = settings;
    bool own_copy = in_tables(setup_, name);
    std::vector<ViewMembership> views;
    std::vector<ViewMembership> unions;
    for (const UnifiedConfig& unified : setup_.unified) {
      if (!member_pattern(unified).matches(name)) continue;
      const TableKey key = unified_key(setup_, unified, name);
      unions.push_back({key.name, unified.hash_key, key.record_source.value_or("")});
      of_history.history = std::max(*of_history.history, unified.history);
      if (unified.kind == UnifiedKind::kView) {
        views.push_back(unions.back());
        continue;
      }
      own_copy = own_copy && unified.keep_source_tables;
      TableConfig shared = settings;
      shared.order_by = unified.order_by;
      shared.partition_by = unified.partition_by;
      shared.history = unified.history;
      if (unified.history != kNoHistory) {
        if (!of_history.order_by) of_history.order_by = unified.order_by;
        if (!of_history.partition_by) of_history.partition_by = unified.partition_by;
      }
      add_copy(table, shared, key, unified.hash_key, {});
    }
    const TableName own_name = destination_name(source_, name);
    if (own_copy || !views.empty()) {
      TableConfig own = settings;
      own.history = of_history.history;
      add_copy(table, own, {own_name, std::nullopt}, "", views);
    }
    if (of_history.history != kNoHistory && (own_copy || !unions.empty())) {
      add_history(table, of_history, {history_view(own_name), std::nullopt}, unions);
    }
  }

  // Gives the copy's plan, or why it has none.
  std::variant<DesiredTable, Refusal> plan_copy(const SourceTable& table,
                                                const TableConfig& settings, const TableKey& key,
                                                std::vector<std::string>& notices) {
    const TableName& name = table.entry.name;
    const bool named = is_named(setup_, name);
    const Exclusions::Table& excluded = exclusions_.tables.at(table.entry.oid);
    if (!excluded.reason.empty()) {
      // Where it has the name of a table with a copy, that copy has stopped, which is trouble.
      const bool skipped = !excluded.conflict && !known_.contains(key);
      return Refusal{name, key, excluded.reason, skipped, named};
    }
    const auto known = known_.find(key);
    const bool had_copy = known != known_.end() && known->second->shape.oid == table.entry.oid;
    MethodLimits limits{setup_.publication(), streams_inserts_, key.record_source.has_value()};
    // A unified table stays keyless for as long as it has this member's rows.
    limits.keyless = limits.unified && had_copy && known->second->spec.keyless() &&
                     (known->second->loaded || known->second->load);
    limits.published_whole = published_whole_.contains(table.entry.oid);
    bool keyless = false;
    try {
      const MethodChoice choice = choose_method(catalog_, table, source_, settings, limits);
      keyless = choice.method != Method::kKey;
      // What the publication has withheld must not be copied because the table has left it.
      const bool narrowed = had_copy && known->second->shape.narrowed;
      if (!keyless || table.entry.covered || narrowed) check_published(table, choice);
      if (keyless && !had_copy && !table.readable) fail(Fault::kConfig, "the role may not read it");
      const bool bigquery = destination_kind(setup_.destination.url) == DestinationKind::kBigQuery;
      DesiredTable desired =
          plan_table(catalog_, table, source_, settings, choice, excluded.columns, excluded.hashed,
                     had_copy ? &known->second->spec : nullptr, bigquery, notices);
      for (const postgres::Leaf& leaf : table.leaves) {
        if (leaf.own_columns.empty()) in_parents_.insert(leaf.oid);
      }
      if (desired.to_publish.contains(table.entry.oid)) published_whole_.insert(table.entry.oid);
      std::ranges::copy(excluded.notices, std::back_inserter(notices));
      const DestinationConfig& destination = setup_.destination;
      desired.spec.name = key.name;
      desired.spec.owner = setup_.owner();
      desired.spec.record_source = key.record_source;
      desired.spec.native_types = true;
      desired.spec.native_arrays = destination.native_arrays;
      desired.spec.text_arrays = destination.text_arrays;
      desired.spec.clickpipes_columns = destination.clickpipes_columns;
      // Both of these would show a row without its removal, or parts of two loads.
      desired.spec.fresh = destination.fresh && !keyless;
      desired.spec.max_staleness_seconds =
          keyless ? 0 : settings.max_staleness.value_or(destination.bigquery.max_staleness).count();
      desired.drop_keeps_values = bigquery;
      return desired;
    } catch (const Error& problem) {
      // Such a table is often nobody's concern, and must not keep the others from starting.
      return Refusal{name, key, problem.what(), keyless && !named && !had_copy, named};
    }
  }

  void add_copy(const SourceTable& table, const TableConfig& settings, const TableKey& key,
                const std::string& hash_key, const std::vector<ViewMembership>& views) {
    auto planned = plan_copy(table, settings, key, selection_.notices);
    auto* desired = std::get_if<DesiredTable>(&planned);
    if (desired == nullptr) return selection_.refused.push_back(std::get<Refusal>(planned));
    desired->spec.hash_key = desired->spec.keyless() ? "" : hash_key;
    desired->views = views;
    claim(key, std::move(*desired));
  }

  [[nodiscard]] bool has_history(const TableKey& key) const {
    const auto known = known_.find(key);
    return known != known_.end() && known->second->spec.history != 0;
  }

  void refuse_history(const TableName& table, const TableKey& key, const std::string& reason,
                      bool skipped) {
    selection_.refused.push_back({table, key, reason, skipped, is_named(setup_, table), true});
  }

  void add_history(const SourceTable& table, const TableConfig& settings, const TableKey& key,
                   const std::vector<ViewMembership>& unions) {
    const TableName& name = table.entry.name;
    // The table's other copy gives the same ones.
    std::vector<std::string> notices;
    auto planned = plan_copy(table, settings_for_history(settings), key, notices);
    auto* desired = std::get_if<DesiredTable>(&planned);
    if (desired == nullptr) {
      if (has_history(key)) refuse_history(name, key, std::get<Refusal>(planned).reason, false);
      return;
    }
    if (const auto obstacle = obstacle_to_history(*desired, setup_.streams()); !obstacle.empty()) {
      return refuse_history(name, key, obstacle, true);
    }
    try {
      plan_history(settings, *desired);
      desired->views = unions;
      histories_.push_back(std::move(*desired));
    } catch (const Error& problem) {
      refuse_history(name, key, problem.what(), false);
    }
  }

  // A source often has both `orders` and `orders_history`. A table's own copy gets such a name,
  // unless the history has it already.
  void claim_history(DesiredTable history) {
    const TableKey key = key_of(history.spec);
    for (const TableName& name : names_of_history(key.name)) {
      const auto rival = selection_.desired.find({name, std::nullopt});
      if (rival == selection_.desired.end() || rival->second.spec.history != 0) continue;
      const TableName& table = rival->second.source_table;
      const std::string reason = fmt::format(
          "{} and the history of {} would both go to {}; give one of the two tables another `name` "
          "in its [table] settings",
          table.text(), history.source_table.text(), name.text());
      if (!has_history(key)) return refuse_history(history.source_table, key, reason, false);
      selection_.refused.push_back({table, rival->first, reason, false, is_named(setup_, table)});
      selection_.desired.erase(rival);
    }
    claim(key, std::move(history));
  }

  void check_published(const SourceTable& table, const MethodChoice& choice) const {
    if (source_.publication.empty() || table.published) return;
    if (choice.by_leaf && table.entry.partitioned) return;
    const std::string publication = postgres::quote_name(source_.publication);
    if (table.entry.excepted) {
      fail(Fault::kConfig,
           "the publication {} has it under EXCEPT; take it out of that list, or out of `tables`",
           publication);
    }
    if (!table.entry.covered) {
      fail(Fault::kConfig, "it is not in the publication; run ALTER PUBLICATION {} ADD TABLE {}",
           publication, postgres::quote_name(table.entry.name));
    }
    if (catalog_.publication.via_root) {
      fail(Fault::kConfig,
           "the publication sends this partition's rows as its parent's; select that");
    }
    if (!setup_.streams()) return;
    fail(Fault::kConfig,
         "it is partitioned, and the publication sends its rows as those of its partitions; run "
         "ALTER PUBLICATION {} SET (publish_via_partition_root = true)",
         publication);
  }

  // Of two tables with one destination, the one that has it already keeps it.
  void claim(const TableKey& key, DesiredTable desired) {
    const auto [holder, is_free] = selection_.desired.try_emplace(key);
    if (is_free) {
      holder->second = std::move(desired);
      return;
    }
    const auto known = known_.find(key);
    if (known != known_.end() && known->second->source_table == desired.source_table) {
      std::swap(holder->second, desired);
    }
    selection_.refused.push_back(
        {desired.source_table, key,
         fmt::format("it and {} would both go to {}; {}", holder->second.source_table.text(),
                     key.name.text(),
                     key.record_source
                         ? "put {schema} or {table} in the unified table's record_source"
                         : "give one of them another name in its [table] settings, or change "
                           "table_name"),
         false, is_named(setup_, desired.source_table), desired.spec.history != 0});
  }

  void expect_match(const TablePattern& pattern, const std::string& setting) {
    const auto matches = [&](const TableName& name) { return pattern.matches(name); };
    const auto matches_entry = [&](const auto& entry) { return matches(entry.second.name); };
    const auto matches_table = [&](const auto& table) { return matches(table.second.entry.name); };
    const bool found = source_.publication.empty()
                           ? std::ranges::any_of(catalog_.entries, matches_entry)
                           : std::ranges::any_of(catalog_.tables, matches_table);
    if (found || std::ranges::any_of(known_tables_, matches)) return;
    selection_.mistakes.push_back(fmt::format(
        "{} \"{}\" matches no table{}; check the spelling and the case, and write it as "
        "schema.table or schema.*",
        setting, pattern.text(), source_.publication.empty() ? "" : " of the publication"));
  }

  const SourceSetup& setup_;
  const SourceConfig& source_;
  const Catalog& catalog_;
  const std::map<TableKey, const TableRecord*>& known_;
  const bool streams_inserts_;
  Exclusions exclusions_;
  std::set<TableName> known_tables_;
  // The tables whose rows and columns are all in some wanted copy.
  std::set<Oid> in_parents_;
  // Those that some wanted copy needs published under their own names.
  std::set<Oid> published_whole_;
  // They take their names last.
  std::vector<DesiredTable> histories_;
  Selection selection_;
};

}  // namespace

SourceSetup SourceSetup::of(const Config& config, const SourceConfig& source) {
  SourceSetup setup{config.name, source, config.destination, {}};
  for (const UnifiedConfig& unified : config.unified) {
    const auto member = unified.members.find(source.name);
    if (member == unified.members.end()) continue;
    UnifiedConfig& own = setup.unified.emplace_back(unified);
    own.members = {*member};
    own.evict.clear();
  }
  return setup;
}

TableKey unified_key(const SourceSetup& setup, const UnifiedConfig& unified,
                     const TableName& table) {
  const bool per_schema = !member_pattern(unified).schema_is_exact();
  TableName name = unified.name;
  if (name.table == "*") {
    name.table = per_schema ? table.table : destination_name(setup.source, table).table;
  }
  std::string record_source = unified.record_source;
  if (record_source.empty()) record_source = per_schema ? "{source}.{schema}" : "{source}";
  return {name, expand_template(record_source, setup.source.name, table)};
}

std::string describe(const Refusal& refusal) {
  if (refusal.history) return refusal.table.text() + " has no history: " + refusal.reason;
  return fmt::format("{} {}: {}", refusal.table.text(),
                     refusal.skipped ? "is skipped" : "cannot be replicated", refusal.reason);
}

void require_all_row_changes(const SourceSetup& setup, const postgres::Publication& publication) {
  const std::string name = postgres::quote_name(setup.publication());
  if (publication.oid == 0) {
    fail(
        Fault::kConfig,
        "the publication {0} does not exist; have the tables' owner run CREATE PUBLICATION {0} FOR "
        "TABLE ... WITH (publish_via_partition_root = true), or correct its name",
        name);
  }
  if (!publication.all_row_changes && setup.streams()) {
    fail(Fault::kConfig,
         "the publication {0} leaves out some kinds of change; run ALTER PUBLICATION {0} SET "
         "(publish = 'insert, update, delete, truncate')",
         name);
  }
}

std::set<Oid> choose_tables(const SourceSetup& setup, const Catalog& catalog) {
  std::set<Oid> chosen;
  for (const auto& [oid, entry] : catalog.entries) {
    bool desired = is_chosen(setup, catalog, entry);
    // A partition's rows come with its parent's.
    for (Oid above = entry.parent; desired && above != 0;
         above = catalog.entries.at(above).parent) {
      desired = !is_chosen(setup, catalog, catalog.entries.at(above));
    }
    if (desired) chosen.insert(oid);
  }
  return chosen;
}

Selection select(const SourceSetup& setup, const Catalog& catalog, const Known& known) {
  return Selector(setup, catalog, known).run();
}

}  // namespace walferry
