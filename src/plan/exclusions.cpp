#include "plan/exclusions.h"

#include <fmt/core.h>

#include <iterator>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "base/each_of.h"
#include "plan/allow_lists.h"
#include "plan/table_rules.h"
#include "plan/twins.h"

namespace walferry {
namespace {

using postgres::Oid;
using postgres::SourceColumn;
using postgres::SourceTable;
using postgres::TableEntry;
using Memory = ExclusionRecord::Table;
using Names = std::set<std::string>;

// Excluding this schema says that chunks are no tables of their own, not that their rows are
// secret.
constexpr std::string_view kChunkSchema = "_timescaledb_internal";

// A copy's table as the last look saw it. Since then it may have lost columns, or have gone.
TableEntry as_last_seen(const TableRecord& copy) {
  return {.oid = copy.shape.oid,
          .name = copy.source_table,
          .column_names = each_of(copy.shape.layout.attributes, &Layout::Attribute::name)};
}

// Decides which tables and columns are excluded or, with `hashes`, which columns are hashed. Below,
// "excluded" stands for either.
class Decider {
 public:
  Decider(const SourceConfig& source, const postgres::Catalog& catalog, const Known& known,
          bool hashes)
      : source_(source), catalog_(catalog), known_(known), hashes_(hashes) {
    for (const TableRule& rule : source.table_rules) {
      if (const auto& list = rule.settings.*list_) listed_.insert(list->begin(), list->end());
    }
  }

  Exclusions run() {
    for (const auto& [oid, table] : catalog_.tables) result_.tables[oid];
    if (listed_.empty() && !has_allow_lists_ && (hashes_ || source_.exclude_tables.empty())) {
      return std::move(result_);
    }
    recall();
    for (const auto& [oid, entry] : catalog_.entries) follow(entry);
    for (const auto& [oid, entry] : catalog_.entries) tell_parents(entry);

    // The known tables come first, since a new one may have been made from one of them just after
    // a column of that was renamed.
    std::vector<const SourceTable*> newcomers;
    for (const auto& [oid, table] : catalog_.tables) {
      if (std::exchange(memories_.at(oid).selected, true) || first_look()) {
        decide(table);
      } else {
        newcomers.push_back(&table);
        suspect_renames(table);
        suspect_twin(table);
        share_allow_lists(table);
      }
    }
    const Names barred = barred_names();
    for (const SourceTable* table : newcomers) {
      withhold(*table, barred);
      decide(*table);
    }
    for (const auto& [oid, table] : catalog_.tables) withhold_whole_rows(table);
    remember();
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool first_look() const { return !recorded_ && known_.tables.empty(); }

  [[nodiscard]] bool is_excluded(const TableName& name) const {
    return !hashes_ && any_matches(source_.exclude_tables, name);
  }

  // The first of the table's other names that is excluded, or null.
  [[nodiscard]] const TableName* excluded_name(const Memory& table) const {
    for (const TableName& name : table.other_names) {
      if (is_excluded(name)) return &name;
    }
    return nullptr;
  }

  [[nodiscard]] bool matters(const TableName& name) const {
    return is_excluded(name) ||
           std::ranges::any_of(source_.table_rules, [&](const TableRule& rule) {
             const auto& list = rule.settings.*list_;
             return ((list && !list->empty()) || (!hashes_ && rule.settings.columns)) &&
                    rule.pattern.matches(name);
           });
  }

  // Before the first exclusion nothing is recorded, and the copies tell which tables were there.
  [[nodiscard]] std::vector<Memory> memories_from_copies() const {
    std::set<TableName> present;
    for (const auto& [oid, entry] : catalog_.entries) present.insert(entry.name);
    std::vector<Memory> memories;
    for (const auto& [key, copy] : known_.tables) {
      if (!catalog_.entries.contains(copy->shape.oid) && !present.contains(copy->source_table)) {
        continue;
      }
      Memory& memory = memories.emplace_back(
          Memory{.oid = copy->shape.oid, .name = copy->source_table, .selected = true});
      for (const auto& [id, name] : copy->shape.*decided_) memory.columns[id] = {name};
    }
    return memories;
  }

  void recall() {
    const ExclusionRecord& record = known_.exclusions;
    const bool other_cluster =
        !record.system.empty() && !known_.system.empty() && record.system != known_.system;
    for (Memory& memory : recorded_ ? std::vector(*recorded_) : memories_from_copies()) {
      memory.gone = memory.gone || other_cluster || !catalog_.entries.contains(memory.oid);
      if (memory.gone) {
        gone_[memory.name] = std::move(memory);
      } else {
        // A table may have several copies, under several names.
        Memory& kept = memories_.try_emplace(memory.oid, memory).first->second;
        kept.other_names.insert(memory.name);
        kept.columns.merge(memory.columns);
      }
    }
    for (const auto& alias : hashes_ ? record.hashed_aliases : record.aliases) {
      if (listed_.contains(alias.second)) result_.record.aliases.insert(alias);
    }
  }

  void follow(const TableEntry& entry) {
    const auto [place, is_new] = memories_.try_emplace(entry.oid);
    Memory& memory = place->second;
    memory.oid = entry.oid;
    memory.name = entry.name;
    if (auto predecessor = gone_.extract(entry.name); predecessor && is_new) {
      memory.other_names = std::move(predecessor.mapped().other_names);
      if (predecessor.mapped().selected) made_again_.insert(entry.oid);
    }
    for (const Oid above : entry.ancestors) {
      memory.other_names.insert(catalog_.entries.at(above).name);
      if (const auto parent = memories_.find(above); parent != memories_.end()) {
        memory.other_names.insert(parent->second.other_names.begin(),
                                  parent->second.other_names.end());
      }
    }
    std::erase_if(memory.other_names,
                  [&](const TableName& name) { return name == entry.name || !matters(name); });
  }

  // A child's rows come with its parent's, for as long as it is a child.
  void tell_parents(const TableEntry& entry) {
    if (entry.ancestors.empty() || entry.name.space == kChunkSchema) return;
    std::set<TableName> names = memories_.at(entry.oid).other_names;
    if (matters(entry.name)) {
      names.insert(entry.name);
      child_names_.insert(entry.name);
    }
    for (const Oid above : entry.ancestors) {
      const Memory& parent = memories_.at(above);
      for (const TableName& name : names) {
        if (name != parent.name && !parent.other_names.contains(name)) {
          children_[above].insert(name);
        }
      }
    }
  }

  // The copy of the table that had this one's name before it, or null.
  [[nodiscard]] const Shape* predecessor_of(const SourceTable& table) const {
    const Shape* found = nullptr;
    for (const auto& [key, copy] : known_.tables) {
      if (copy->source_table != table.entry.name) continue;
      if (found == nullptr || copy->shape.oid > found->oid) found = &copy->shape;
    }
    return found;
  }

  // Where a table is replaced by one that lacks an excluded column, any new column may be that one.
  void suspect_renames(const SourceTable& table) {
    const Shape* before = predecessor_of(table);
    if (before == nullptr) return;
    for (const Layout::Attribute& old : before->layout.attributes) {
      if (!(before->*decided_).contains(old.id) || has_column(table, old.name)) continue;
      for (const SourceColumn& column : table.columns) {
        if (std::ranges::count(before->layout.attributes, column.name, &Layout::Attribute::name) ==
            0) {
          add_alias(column.name, (before->*decided_).at(old.id));
        }
      }
    }
  }

  void suspect_twin(const SourceTable& twin) {
    for (const auto& [oid, original] : catalog_.entries) {
      if (!is_twin(twin, original)) continue;
      const std::vector<std::string>& names = original.column_names;
      const std::size_t shared = shared_columns(twin, original);
      if (is_excluded(original.name) && (shared > 1 || twin.columns.size() == names.size())) {
        memories_.at(twin.entry.oid).other_names.insert(original.name);
      }
      // The one column that it lacks may be the one that it has in that place.
      for (std::size_t at = 0; at < std::min(names.size(), twin.columns.size()); ++at) {
        if (!has_column(twin, names[at]) && !has(names, twin.columns[at].name) &&
            excludes(original, names[at])) {
          add_alias(twin.columns[at].name, names[at]);
        }
      }
    }
  }

  // What a list leaves out is too common to be withheld from every later table.
  void share_allow_lists(const SourceTable& table) {
    if (!has_allow_lists_ || made_again_.contains(table.entry.oid)) return;
    const auto share = [&](const TableEntry& original) {
      if (!looks_copied(table, original)) return;
      std::set<TableName> names = {original.name};
      if (const auto memory = memories_.find(original.oid); memory != memories_.end()) {
        names.insert(memory->second.other_names.begin(), memory->second.other_names.end());
      } else if (const auto gone = gone_.find(original.name); gone != gone_.end()) {
        names.insert(gone->second.other_names.begin(), gone->second.other_names.end());
      }
      for (const TableName& name : names) {
        if (allow_list_of(source_, name) == nullptr || name == table.entry.name) continue;
        memories_.at(table.entry.oid).other_names.insert(name);
      }
    };
    for (const auto& [oid, original] : catalog_.entries) share(original);
    for (const auto& [key, copy] : known_.tables) share(as_last_seen(*copy));
  }

  [[nodiscard]] bool excludes(const TableEntry& table, const std::string& column) const {
    const Memory& memory = memories_.at(table.oid);
    return reason_to_exclude(memory, memory.other_names, column).has_value() ||
           (has_allow_lists_ &&
            AllowLists(source_, memory.name, memory.other_names).omitting(column) != nullptr);
  }

  // A column of another table's row type, as in the log of pg_repack, has all of that table's
  // values.
  void withhold_whole_rows(const SourceTable& table) {
    const auto has_exclusions = [&](Oid oid) {
      const auto entry = catalog_.entries.find(oid);
      if (entry == catalog_.entries.end()) return false;
      const Memory& memory = memories_.at(oid);
      return is_excluded(memory.name) || !memory.columns.empty() || !memory.unlisted.empty() ||
             excluded_name(memory) != nullptr ||
             std::ranges::any_of(entry->second.column_names,
                                 [&](const auto& name) { return excludes(entry->second, name); });
    };
    Exclusions::Table& decision = result_.tables.at(table.entry.oid);
    for (const SourceColumn& column : table.columns) {
      const auto other = std::ranges::find_if(column.row_types, has_exclusions);
      if (other == column.row_types.end() || including(column.name, table.entry.name) != nullptr ||
          (hashes_ && says_it_excludes_nothing(table.entry.name)) ||
          !decision.columns.emplace(column.id, column.name).second) {
        continue;
      }
      const std::string cause =
          fmt::format("it holds rows of {}, which has {}", catalog_.entries.at(*other).name.text(),
                      hashes_ ? "hashed columns" : "exclusions");
      decision.notices.push_back(notice(table.entry.name, column.name, column.name, cause));
    }
  }

  // `name` is the one under which the column is excluded.
  [[nodiscard]] std::string notice(const TableName& table, const std::string& column,
                                   const std::string& name, const std::string& cause) const {
    if (!hashes_) {
      return fmt::format("{}: the column {} is left out, because {}; to copy it, {}", table.text(),
                         column, cause, advice_to_include(table, name));
    }
    return fmt::format(
        "{}: the column {} is hashed, because {}; to have it plain, take it out of the sections "
        "for the table's other names, and set hash_columns = [] under [table.'{}']",
        table.text(), column, cause, TablePattern::of(table).text());
  }

  // Nearly every table has an `id` of its own, which says nothing of another table's.
  [[nodiscard]] bool has_own_id(const SourceTable& table) const {
    const auto is_on_id = [](const postgres::UniqueIndex& index) {
      return index.columns.size() == 1 && index.columns.front() == "id";
    };
    const auto has_its_id = [&](const auto& other) {
      return looks_copied(table, other.second) && excludes(other.second, "id");
    };
    const auto had_its_id = [&](const auto& copy) {
      return std::ranges::count(copy.second->shape.hashed | std::views::values, "id") != 0 &&
             looks_copied(table, as_last_seen(*copy.second));
    };
    return std::ranges::any_of(table.indexes, is_on_id) &&
           std::ranges::none_of(catalog_.entries, has_its_id) &&
           std::ranges::none_of(known_.tables, had_its_id);
  }

  void add_alias(const std::string& alias, const std::string& name) {
    if (alias == name) return;
    auto& aliases = result_.record.aliases;
    if (listed_.contains(name)) aliases.emplace(alias, name);
    for (const std::string& listed : listed_) {
      if (aliases.contains({name, listed}) && alias != listed) aliases.emplace(alias, listed);
    }
  }

  [[nodiscard]] Names barred_names() const {
    Names barred = listed_;
    for (const auto& [alias, listed] : result_.record.aliases) barred.insert(alias);
    return barred;
  }

  // A table that is dropped and made again, as by a restore, keeps the columns that its copy has.
  void withhold(const SourceTable& table, const Names& barred) {
    Memory& memory = memories_.at(table.entry.oid);
    Names& withheld = memory.withheld = barred;
    if (hashes_ && withheld.contains("id") && !made_again_.contains(table.entry.oid) &&
        has_own_id(table))
      withheld.erase("id");
    const Shape* before = made_again_.contains(table.entry.oid) ? predecessor_of(table) : nullptr;
    if (before == nullptr) return;
    for (const Layout::Attribute& column : before->layout.attributes) {
      const auto was = (before->*decided_).find(column.id);
      const auto now = std::ranges::find(table.columns, column.name, &SourceColumn::name);
      if (was == (before->*decided_).end()) {
        withheld.erase(column.name);
      } else if (has_allow_lists_ && now != table.columns.end()) {
        memory.unlisted[now->id] = was->second;
      }
    }
  }

  [[nodiscard]] const TableRule* excluding(const std::string& column,
                                           const std::set<TableName>& names) const {
    return last_rule(source_, list_, column, names);
  }

  // `include_columns` has a column copied, and says nothing of whether it is hashed.
  [[nodiscard]] const TableRule* including(const std::string& column, const TableName& name) const {
    return hashes_ ? nullptr : last_rule(source_, &TableConfig::include_columns, column, {name});
  }

  [[nodiscard]] bool says_it_excludes_nothing(const TableName& name) const {
    return std::ranges::any_of(source_.table_rules, [&](const TableRule& rule) {
      return rule.pattern.exact() && rule.pattern.matches(name) && rule.settings.*list_ &&
             (rule.settings.*list_)->empty();
    });
  }

  // None if a column of this name is copied. Empty if a section for the table's name excludes it.
  [[nodiscard]] std::optional<std::string> reason_to_exclude(const Memory& table,
                                                             const std::set<TableName>& all_names,
                                                             const std::string& column) const {
    if (!listed_.contains(column) && !table.withheld.contains(column)) return std::nullopt;
    const TableRule* include = including(column, table.name);
    const auto prevails = [&](const TableRule* exclude) {
      return exclude != nullptr && (include == nullptr || rank(*exclude) >= rank(*include));
    };
    if (prevails(excluding(column, {table.name}))) return "";
    // This is how to overrule even a section for another of the table's names.
    if (include != nullptr && include->pattern.exact()) return std::nullopt;
    if (const TableRule* rule = excluding(column, all_names); prevails(rule)) {
      return fmt::format("it is {} {}, an earlier name of this table, or a parent or child of it",
                         hashes_ ? "hashed in" : "excluded from", rule->pattern.text());
    }
    if (include != nullptr || !table.withheld.contains(column) ||
        says_it_excludes_nothing(table.name)) {
      return std::nullopt;
    }
    return fmt::format("the table appeared later, and it may hold what is {} elsewhere",
                       hashes_ ? "hashed" : "excluded");
  }

  void decide(const SourceTable& table) {
    Memory& memory = memories_.at(table.entry.oid);
    Exclusions::Table& decision = result_.tables.at(table.entry.oid);
    const Names barred = barred_names();
    std::erase_if(memory.withheld, [&](const std::string& name) { return !barred.contains(name); });
    std::set<TableName> all_names = children_[memory.oid];
    all_names.insert(memory.other_names.begin(), memory.other_names.end());

    auto earlier = std::exchange(memory.columns, {});
    for (const SourceColumn& column : table.columns) {
      Names& names = earlier[column.id];
      names.insert(column.name);
      std::string cause;
      for (const std::string& name : names) {
        const std::optional<std::string> reason = reason_to_exclude(memory, all_names, name);
        if (!reason) continue;
        memory.columns[column.id].insert(name);
        add_alias(column.name, name);
        // A name that the configuration has is the one to show.
        if (decision.columns.contains(column.id) && !listed_.contains(name)) continue;
        decision.columns[column.id] = name;
        cause = *reason;
      }
      if (cause.empty()) continue;
      decision.notices.push_back(
          notice(memory.name, column.name, decision.columns.at(column.id), cause));
    }
    if (hashes_) return;
    AllowLists(source_, memory.name, all_names).decide(table, memory, decision);
    decide_whole(memory, decision);
  }

  void decide_whole(const Memory& memory, Exclusions::Table& decision) {
    const bool named = std::ranges::any_of(source_.tables, [&](const TablePattern& pattern) {
      return pattern.exact() && pattern.matches(memory.name);
    });
    const std::set<TableName>& children = children_[memory.oid];
    // Naming a table overrules the names that it and its children had, but not those they have.
    const auto bars = [&](const TableName& child) {
      return is_excluded(child) && (!named || child_names_.contains(child));
    };
    if (const TableName* name = excluded_name(memory); name != nullptr && !named) {
      decision.reason = fmt::format(
          "it is or was {}, or a part or twin of it, which exclude_tables matches; to copy it, "
          "name it in `tables`, or take that out of exclude_tables",
          name->text());
    } else if (const auto child = std::ranges::find_if(children, bars); child != children.end()) {
      decision.conflict = true;
      decision.reason = fmt::format(
          "its rows include those of {}, which exclude_tables matches; take that out of "
          "exclude_tables, or {}",
          child->text(),
          child_names_.contains(*child)
              ? "exclude this table too and name its other parts in `tables`"
              : "name this table in `tables`");
    }
  }

  // A table that was never selected is new when it is, so it needs no record unless it is excluded.
  void remember() {
    result_.record.system = known_.system;
    std::vector<Memory>& tables = result_.record.tables.emplace();
    for (auto& [oid, memory] : memories_) {
      if (memory.selected || is_excluded(memory.name) || excluded_name(memory) != nullptr) {
        tables.push_back(std::move(memory));
      }
    }
    std::set<TableName> copied;
    for (const auto& [key, copy] : known_.tables) copied.insert(copy->source_table);
    for (auto& [name, memory] : gone_) {
      if (memory.selected && (copied.contains(name) || !memory.other_names.empty()))
        tables.push_back(std::move(memory));
    }
  }

  const SourceConfig& source_;
  const postgres::Catalog& catalog_;
  const Known& known_;
  const bool hashes_;
  const ColumnList list_ = hashes_ ? &TableConfig::hash_columns : &TableConfig::exclude_columns;
  ExcludedColumns Shape::* const decided_ = hashes_ ? &Shape::hashed : &Shape::excluded;
  const std::optional<std::vector<Memory>>& recorded_ =
      hashes_ ? known_.exclusions.hashed_tables : known_.exclusions.tables;
  const bool has_allow_lists_ =
      !hashes_ && std::ranges::any_of(source_.table_rules, [](const TableRule& rule) {
        return rule.settings.columns.has_value();
      });
  // Every name in any section's `list_`.
  Names listed_;
  // For each table that exists.
  std::map<Oid, Memory> memories_;
  std::map<TableName, Memory> gone_;
  std::set<Oid> made_again_;
  // For each parent, its children's names that some exclusion matches.
  std::map<Oid, std::set<TableName>> children_;
  // Those of them that a child has now.
  std::set<TableName> child_names_;
  Exclusions result_;
};

}  // namespace

std::string advice_to_include(const TableName& table, const std::string& column) {
  return fmt::format("set include_columns = [\"{}\"] under [table.'{}']", column,
                     TablePattern::of(table).text());
}

Exclusions decide_exclusions(const SourceConfig& source, const postgres::Catalog& catalog,
                             const Known& known) {
  Exclusions result = Decider(source, catalog, known, false).run();
  Exclusions hashes = Decider(source, catalog, known, true).run();
  for (auto& [oid, table] : result.tables) {
    Exclusions::Table& hashed = hashes.tables.at(oid);
    table.hashed = std::move(hashed.columns);
    std::erase_if(table.hashed, [&excluded = table.columns](const auto& column) {
      return excluded.contains(column.first);
    });
    if (!table.hashed.empty()) std::ranges::move(hashed.notices, std::back_inserter(table.notices));
  }
  if (hashes.record.tables) result.record.system = known.system;
  result.record.hashed_tables = std::move(hashes.record.tables);
  result.record.hashed_aliases = std::move(hashes.record.aliases);
  return result;
}

}  // namespace walferry
