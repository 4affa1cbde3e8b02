#include <fmt/format.h>

#include <set>

#include "base/each_of.h"
#include "base/error.h"
#include "model/column_diff.h"
#include "plan/table_plan.h"
#include "postgres/client/sql.h"
#include "postgres/table/lookup.h"

namespace walferry {
namespace {

using postgres::Leaf;
using postgres::UniqueIndex;

class ChildPlanner {
 public:
  ChildPlanner(const postgres::Catalog& catalog, const postgres::SourceTable& table,
               const SourceConfig& source, DesiredTable& desired)
      : catalog_(catalog), table_(table), source_(source), desired_(desired) {
    const TableSpec& spec = desired.spec;
    for (const std::size_t place : spec.key) key_.push_back(desired.source_columns[place]);
    for (std::size_t place = 0; place < spec.columns.size(); ++place) {
      if (spec.columns[place].locates) locating_.push_back(desired.source_columns[place]);
    }
    for (const postgres::SourceColumn& column : table.columns) {
      if (with_id(desired.shape.layout.attributes, column.id) == nullptr)
        unsent_.insert(column.name);
    }
  }

  void plan(std::vector<std::string>& notices) {
    check_grants();
    // Each leaf's link has what these would say of a table without children.
    desired_.shape.key_stamp = 0;
    desired_.shape.membership.clear();
    desired_.truncates_arrive = false;
    desired_.to_publish.clear();
    desired_.published = true;
    std::vector<std::pair<const Leaf*, std::string>> polled;
    for (const Leaf& leaf : table_.leaves) {
      // Any other method holds for all the leaves.
      std::string obstacle = method_ == Method::kKey ? obstacle_to_streaming(leaf) : "";
      if (method_ == Method::kRecopy) {
        poll(leaf);
      } else if (obstacle.empty()) {
        stream(leaf);
      } else {
        poll(leaf);
        polled.emplace_back(&leaf, std::move(obstacle));
      }
      if (leaf.has_row_filter) desired_.filtered_by = catalog_.publication.oid;
    }
    add_hidden_column(desired_.spec, kChildColumn);
    desired_.source_columns.insert(desired_.source_columns.begin(), "");
    if (polled.empty() || !streams()) return;
    // The parent is often empty, so a child is the better example.
    const auto& [example, obstacle] = polled.back();
    if (desired_.keeps.any()) {
      fail(Fault::kConfig,
           "it could not keep the rows that the source throws away, as any change to {} costs a "
           "reload; set `delete`, `truncate` and `drop_partition` to \"apply\" for it, or have "
           "that table streamed: {}",
           example->name.text(), obstacle);
    }
    notices.push_back(fmt::format(
        "{}: changes to {}{} are found by a checksum and then cost a reload, because {}",
        table_.entry.name.text(), example->name.text(),
        polled.size() > 1 ? fmt::format(" and {} more of its tables", polled.size() - 1) : "",
        obstacle));
  }

 private:
  [[nodiscard]] bool streams() const { return source_.mode != Mode::kLoadOnly; }

  // Through its parent, reading one child locks them all.
  void check_grants() const {
    if (!table_.inherited) return;
    const auto closed =
        std::ranges::find(table_.leaves.begin() + 1, table_.leaves.end(), false, &Leaf::readable);
    if (table_.leaves.size() <= postgres::kMostLeavesAtOnce || closed == table_.leaves.end())
      return;
    fail(Fault::kConfig,
         "with more than {} children, the role must be able to read each by itself; grant it "
         "SELECT on {} and the others, and USAGE on their schemas",
         postgres::kMostLeavesAtOnce, postgres::quote_name(closed->name));
  }

  // The oldest index by which the key is unique in this leaf, or null.
  [[nodiscard]] const UniqueIndex* index_of(const Leaf& leaf) const {
    const UniqueIndex* found = nullptr;
    for (const UniqueIndex& index : leaf.indexes) {
      if (has_all(key_, index.columns) && (found == nullptr || index.stamp < found->stamp))
        found = &index;
    }
    return found;
  }

  // With the fix, where there is one. Empty if there is no obstacle.
  [[nodiscard]] std::string obstacle_to_streaming(const Leaf& leaf) const {
    const std::string name = postgres::quote_name(leaf.name);
    if (leaf.opaque) return "it is compressed, distributed or not a heap";
    if (leaf.unlogged && streams()) return "it is unlogged or foreign";
    if (index_of(leaf) == nullptr) {
      const auto quoted = each_of(key_, [](auto& column) { return postgres::quote_name(column); });
      return fmt::format("a child does not inherit a key; run ALTER TABLE {} ADD PRIMARY KEY ({})",
                         name, fmt::join(quoted, ", "));
    }
    if (!streams()) return "";
    if (leaf.generates_otherwise) return "it does not generate the same columns as its parent";
    // Publishing either of these would make the application's updates fail.
    if (leaf.full_identity ? leaf.has_virtual_column : !has_all(leaf.identity, locating_)) {
      return fmt::format("it needs a unique index on ({}) as its replica identity",
                         fmt::join(locating_, ", "));
    }
    const postgres::TableEntry& entry = catalog_.entries.at(leaf.oid);
    // Where walferry may not publish the parent either, its owner is told to publish them all.
    const bool told = table_.inherited && (entry.owned || !table_.entry.covered);
    if (entry.covered ||
        (source_.publication.empty() && (told || can_publish(catalog_, entry, false))))
      return "";
    return fmt::format(
        "it is not published; have its owner run ALTER PUBLICATION ... ADD TABLE ONLY {}", name);
  }

  // As Leaf::membership. None while the stream does not carry the leaf under its own name.
  [[nodiscard]] std::optional<std::string> membership_of(const Leaf& leaf) const {
    if (!streams()) return "";
    // A partitioned table that is still published would lend its name to the changes.
    const postgres::TableEntry& whole = table_.entry;
    if (whole.partitioned && (whole.covered || whole.lists_inserts())) return std::nullopt;
    const postgres::TableEntry& entry = catalog_.entries.at(leaf.oid);
    if (method_ == Method::kInserts && source_.publication.empty()) {
      return entry.lists_inserts() ? std::optional(entry.insert_membership) : std::nullopt;
    }
    return entry.covered ? std::optional(leaf.membership) : std::nullopt;
  }

  void stream(const Leaf& leaf) {
    desired_.to_publish.insert(leaf.oid);
    const std::optional<std::string> membership = membership_of(leaf);
    if (!membership) {
      // It joins once it is published.
      desired_.published = false;
      desired_.shape.leaves.erase(leaf.oid);
      return;
    }
    LeafShape& shape = desired_.shape.leaves.at(leaf.oid);
    shape.link +=
        fmt::format(" {} {}", *membership, method_ == Method::kKey ? index_of(leaf)->stamp : 0);
    shape.own_columns = leaf.own_columns;
    shape.own_columns.insert(unsent_.begin(), unsent_.end());
  }

  void poll(const Leaf& leaf) {
    LeafShape& shape = desired_.shape.leaves.at(leaf.oid);
    shape.polled = true;
    shape.own_columns = leaf.own_columns;
  }

  const postgres::Catalog& catalog_;
  const postgres::SourceTable& table_;
  const SourceConfig& source_;
  DesiredTable& desired_;
  const Method method_ = desired_.shape.method;
  // By the source's names.
  std::vector<std::string> key_;
  std::vector<std::string> locating_;
  // The table's columns that the stream does not carry for every leaf.
  std::set<std::string> unsent_;
};

}  // namespace

void plan_children(const postgres::Catalog& catalog, const postgres::SourceTable& table,
                   const SourceConfig& source, DesiredTable& desired,
                   std::vector<std::string>& notices) {
  ChildPlanner(catalog, table, source, desired).plan(notices);
}

}  // namespace walferry
