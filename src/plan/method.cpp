#include "plan/method.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/each_of.h"
#include "base/error.h"
#include "plan/exclusions.h"
#include "postgres/catalog/publication.h"
#include "postgres/client/sql.h"

namespace walferry {
namespace {

using postgres::Leaf;
using postgres::SourceColumn;
using postgres::UniqueIndex;

class MethodChooser {
 public:
  MethodChooser(const postgres::Catalog& catalog, const postgres::SourceTable& table,
                const SourceConfig& source, const TableConfig& settings, const MethodLimits& limits)
      : catalog_(catalog), table_(table), source_(source), settings_(settings), limits_(limits) {
    add_keys(table.indexes, {});
    own_keys_ = keys_.size();
    for (const Leaf& leaf : table.leaves) {
      if (leaf.oid != table.entry.oid) add_keys(leaf.indexes, leaf.own_columns);
    }
    if (!settings.key || !keys_.empty()) return;
    fail(Fault::kConfig,
         "key = [{}] needs a unique index on just those columns, all NOT NULL, that is neither "
         "partial nor deferrable; create one, or correct the key",
         fmt::join(*settings.key, ", "));
  }

  [[nodiscard]] MethodChoice choose() const {
    if (!limits_.keyless) {
      if (const UniqueIndex* key = key_of_whole_table()) return {Method::kKey, *key};
      if (const UniqueIndex* key = key_of_leaves()) return {Method::kKey, *key, true};
    }
    MethodChoice choice{.method = Method::kRecopy, .by_leaf = table_.inherited};
    choice.with_removals = limits_.unified;
    // A standby cannot say which commits a load has seen, and here no key removes the duplicates.
    if (!streams_ || catalog_.standby) return choice;
    // A new partition has no replica identity, so the table itself must not be published.
    const bool by_leaf = table_.inherited || (table_.entry.partitioned && keeps_publication_);
    const bool needs_whole = !table_.inherited && (limits_.unified || limits_.published_whole);
    if (is_logged() && has_full_identity() && is_publishable(by_leaf, false) &&
        !(by_leaf && needs_whole)) {
      return {.method = Method::kMultiset, .by_leaf = by_leaf, .with_removals = true};
    }
    if (is_logged() && is_publishable(table_.inherited, true)) choice.method = Method::kInserts;
    choice.to_stream = advice(by_leaf);
    return choice;
  }

 private:
  // The primary key first and then the oldest, so that a new index does not change the key.
  void add_keys(std::vector<UniqueIndex> indexes, const std::set<std::string>& own_columns) {
    std::ranges::sort(indexes, {}, [](const UniqueIndex& index) {
      return std::pair(!index.primary, index.stamp);
    });
    const auto is_usable = [&](const std::string& name) {
      const auto column = std::ranges::find(table_.columns, name, &SourceColumn::name);
      return !own_columns.contains(name) && column != table_.columns.end() && column->not_null;
    };
    for (UniqueIndex& index : indexes) {
      const bool wanted = !settings_.key || (index.columns.size() == settings_.key->size() &&
                                             has_all(*settings_.key, index.columns));
      if (wanted && std::ranges::all_of(index.columns, is_usable))
        keys_.push_back(std::move(index));
    }
  }

  // PostgreSQL refuses updates in a published table whose identity has an unpublished column.
  [[nodiscard]] bool publishing_would_harm(const Leaf& leaf) const {
    if (!leaf.full_identity || !keeps_publication_ || catalog_.server_version < 180000)
      return false;
    const bool sends_stored =
        catalog_.publication.oid == 0 || catalog_.publication.generated_columns;
    return leaf.has_virtual_column ||
           (!sends_stored && std::ranges::any_of(table_.columns, &SourceColumn::generated));
  }

  [[nodiscard]] bool carries(const Leaf& leaf, const UniqueIndex& key) const {
    if (leaf.unlogged || publishing_would_harm(leaf)) return false;
    return leaf.full_identity || has_all(leaf.identity, key.columns);
  }

  [[nodiscard]] const UniqueIndex* key_of_whole_table() const {
    if (table_.inherited) return nullptr;
    for (const UniqueIndex& key : std::span(keys_).first(own_keys_)) {
      if (!streams_) return &key;
      // A new partition gets the default identity, which only a primary key serves.
      if (table_.entry.partitioned && !key.primary && !settings_.key) continue;
      const auto carries_it = [&](const Leaf& leaf) { return carries(leaf, key); };
      if (std::ranges::all_of(table_.leaves, carries_it)) return &key;
    }
    return nullptr;
  }

  // One that need be unique only within a leaf. A leaf that does not carry it is polled.
  [[nodiscard]] const UniqueIndex* key_of_leaves() const {
    if (table_.inherited) return keys_.empty() ? nullptr : &keys_.front();
    // While the table itself is published, the stream does not say which leaf a row is in.
    const bool whole = limits_.published_whole || (!keeps_publication_ && table_.entry.covered);
    if (!table_.entry.partitioned || whole) return nullptr;
    for (const UniqueIndex& key : keys_) {
      const auto carries_it = [&](const Leaf& leaf) { return !streams_ || carries(leaf, key); };
      if (std::ranges::any_of(table_.leaves, carries_it)) return &key;
    }
    return nullptr;
  }

  [[nodiscard]] bool is_logged() const {
    return std::ranges::none_of(table_.leaves, [](const Leaf& leaf) {
      return leaf.unlogged || leaf.opaque || leaf.generates_otherwise;
    });
  }

  [[nodiscard]] bool has_full_identity() const {
    return !table_.leaves.empty() && std::ranges::all_of(table_.leaves, [&](const Leaf& leaf) {
      return leaf.full_identity && !publishing_would_harm(leaf);
    });
  }

  [[nodiscard]] bool is_publishable(bool by_leaf, bool inserts) const {
    if (!keeps_publication_ && !by_leaf) return table_.published;
    if (keeps_publication_ && inserts && !limits_.streams_inserts) return false;
    const auto will_do = [&](postgres::Oid oid) {
      const postgres::TableEntry& entry = catalog_.entries.at(oid);
      return keeps_publication_ ? can_publish(catalog_, entry, inserts) : entry.covered;
    };
    return by_leaf ? std::ranges::all_of(table_.leaves, will_do, &Leaf::oid)
                   : will_do(table_.entry.oid);
  }

  // A key is the cheaper identity: FULL puts each old row into the log.
  [[nodiscard]] std::string identity_for(const Leaf& leaf, bool keyed) const {
    if (!keyed) return leaf.full_identity ? "" : "FULL";
    const UniqueIndex& key = keys_.front();
    const auto& indexes = leaf.oid == table_.entry.oid ? table_.indexes : leaf.indexes;
    const auto own = std::ranges::find(indexes, key.columns, &UniqueIndex::columns);
    if (own == indexes.end()) return "FULL";
    if (own->identity) return "";
    return own->primary ? "DEFAULT" : "USING INDEX " + postgres::quote_name(own->name);
  }

  [[nodiscard]] std::vector<std::string> advice(bool by_leaf) const {
    if (table_.entry.excepted) return {};
    const bool keyed = own_keys_ != 0 && !limits_.keyless;
    std::vector<std::string> statements;
    for (const Leaf& leaf : table_.leaves) {
      const postgres::TableEntry& entry = catalog_.entries.at(leaf.oid);
      if (entry.has_no_log || leaf.opaque || (!keyed && leaf.has_virtual_column)) return {};
      const std::string alter = "ALTER TABLE " + postgres::quote_name(leaf.name);
      if (leaf.unlogged) statements.push_back(alter + " SET LOGGED");
      if (const std::string identity = identity_for(leaf, keyed); !identity.empty()) {
        statements.push_back(fmt::format("{} REPLICA IDENTITY {}", alter, identity));
      }
    }
    if (is_publishable(by_leaf, false)) return statements;
    const auto names =
        by_leaf ? each_of(table_.leaves, &Leaf::name) : std::vector{table_.entry.name};
    for (const TableName& name : names) {
      statements.push_back(postgres::publish_sql(limits_.publication, {name}));
    }
    return statements;
  }

  const postgres::Catalog& catalog_;
  const postgres::SourceTable& table_;
  const SourceConfig& source_;
  const TableConfig& settings_;
  const MethodLimits& limits_;
  const bool streams_ = source_.mode != Mode::kLoadOnly;
  const bool keeps_publication_ = source_.publication.empty();
  // The indexes that may serve as the key, best first: the table's own, and then its leaves'.
  std::vector<UniqueIndex> keys_;
  std::size_t own_keys_ = 0;
};

}  // namespace

MethodChoice choose_method(const postgres::Catalog& catalog, const postgres::SourceTable& table,
                           const SourceConfig& source, const TableConfig& settings,
                           const MethodLimits& limits) {
  return MethodChooser(catalog, table, source, settings, limits).choose();
}

bool can_publish(const postgres::Catalog& catalog, const postgres::TableEntry& table,
                 bool inserts) {
  if (inserts ? table.lists_inserts() : table.covered) return true;
  const postgres::Publication& publication = inserts ? catalog.inserts : catalog.publication;
  return table.owned && !catalog.standby && (publication.owned || publication.oid == 0);
}

}  // namespace walferry
