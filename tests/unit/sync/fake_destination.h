#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "base/lease_check.h"
#include "destination/destination.h"
#include "model/column_diff.h"
#include "world.h"

namespace walferry {

// Keeps the latest version of each key. A call may fail before or after it has taken effect, and a
// write that has failed may land at any later time.
class FakeDestination final : public Destination {
 public:
  explicit FakeDestination(World& world) : world_(world) {}

  std::vector<StateEntry> read_state(const std::string& /*prefix*/) override {
    std::vector<StateEntry> entries;
    entries.reserve(state_.size());
    for (const auto& [key, entry] : state_) entries.push_back(entry);
    return entries;
  }

  void write_state(std::span<const StateEntry> entries) override {
    world_.meanwhile();
    for (const StateEntry& entry : entries) {
      world_.may_fail();
      if (entry.revision >= state_[entry.key].revision) state_[entry.key] = entry;
    }
    world_.may_fail();
  }

  Created create(const TableSpec& spec, Version floor) override {
    ++creates;
    begin_ddl();
    std::erase_if(tables_,
                  [&](const auto& it) { return it.second.staged && it.second.name == spec.name; });
    const auto live = find_live(spec.name);
    const bool exists = live != tables_.end();
    std::string id = exists ? live->first : "";
    if (!exists || live->second.columns.size() != spec.columns.size() ||
        !fits(spec, live->second)) {
      id = std::to_string(++last_id_);
      tables_[id] = {spec.name, spec.columns, floor, exists};
    }
    return {end_ddl(spec, id), !exists, exists && id != live->first};
  }

  std::vector<Opened> open(std::span<const TableRef> tables) override {
    ++opens;
    world_.may_fail();
    std::vector<Opened> opened(tables.size());
    for (std::size_t at = 0; at < tables.size(); ++at) {
      const auto table = tables_.find(tables[at].id);
      if (table == tables_.end() || table->second.name != tables[at].spec.name) continue;
      opened[at] = {.target = std::make_shared<Target>(tables[at].spec, tables[at].id),
                    .intact = world_.one_in(2)};
    }
    return opened;
  }

  TargetPtr alter(const TableSpec& /*from*/, const TableSpec& to, const std::string& id,
                  Version /*floor*/) override {
    begin_ddl();
    if (!tables_.contains(id) || (declines && world_.faults())) return nullptr;
    if (tables_.at(id).name != to.name && find_live(to.name) != tables_.end()) return nullptr;
    tables_.at(id).name = to.name;
    tables_.at(id).columns = to.columns;
    return end_ddl(to, id);
  }

  TargetPtr expose(const Target& target, Version floor) override {
    begin_ddl();
    Table& table = table_of(target);
    if (table.staged) {
      if (const auto live = find_live(table.name); live != tables_.end()) tables_.erase(live);
    }
    table.staged = false;
    table.floor = floor;
    return end_ddl(target.spec(), target.id());
  }

  void drop(const TableSpec& spec) override {
    begin_ddl();
    std::erase_if(tables_, [&](const auto& table) { return table.second.name == spec.name; });
  }

  void write(std::span<Delivery> deliveries) override {
    for (const Delivery& delivery : deliveries) {
      const TableSpec& spec = delivery.target->spec();
      if (refusing.contains(spec.name)) fail(Fault::kRejected, "a view is broken");
      Write write{delivery.target->id(), spec, {}};
      for (std::size_t at = 0; at < delivery.rows->rows(); ++at) {
        Row& row =
            write.rows.emplace_back(Row{delivery.rows->version(at), delivery.rows->deleted(at)});
        for (std::size_t column = 0; column < spec.columns.size(); ++column) {
          row.values[spec.columns[column].id] = delivery.rows->cell(at, column).value_or("");
        }
      }
      if (world_.faults()) {
        if (lands_late(spec, write.rows.at(0).version)) late_.push_back(std::move(write));
        fail(Fault::kTransient, "no answer");
      }
      world_.may_fail();
      if (!land(write)) fail(Fault::kRejected, "the rows do not fit");
    }
  }

  void sweep(const Target& target, Version floor) override {
    world_.may_fail();
    std::erase_if(table_of(target).rows,
                  [&](const auto& row) { return row.second.version < floor; });
  }

  Version newest_version(const Target& target) override {
    Version newest;
    for (const auto& [key, row] : table_of(target).rows) newest = std::max(newest, row.version);
    return newest;
  }

  bool can_apply(const Target& /*target*/, const KeyBound& /*bound*/) override {
    return !world_.one_in(4);
  }

  void read_keys(const Target& target, std::span<const KeyBound> bounds, Version floor,
                 Version below, const BatchVisitor& visit) override {
    world_.may_fail();
    RowBatch keys(target.spec().columns.size());
    for (const auto& [key, row] : table_of(target).rows) {
      const bool inside = bounds.empty() ||
                          (key >= std::stoi(*bounds[0].from) && key < std::stoi(*bounds[0].below));
      if (!inside || row.deleted || row.version < floor || row.version >= below) continue;
      keys.add_row(row.version, false);
      for (std::size_t at = 0; at < keys.width(); ++at)
        keys.add(at == 0 ? Cell(row.values.at(1)) : Cell());
    }
    world_.meanwhile();
    visit(keys);
  }

  [[nodiscard]] Traits traits() const override { return {4, 0.2, 20}; }
  [[nodiscard]] std::string describe() const override { return "fake"; }
  void connect() override {}

  // For `check`, `verify`, large values and fan-in, none of which is simulated.
  TablePlan plan(const TableSpec&, std::span<const TableSpec>) override { std::abort(); }
  std::vector<RowDigest> digest(const Target&, const RowBatch&) override { std::abort(); }
  void scan(const Target&, const RowBatch*, const RowVisitor&) override { std::abort(); }
  std::vector<std::string> key_values(const Target&, std::string_view) override { std::abort(); }
  void read_latest(const Target&, const RowBatch&, Version, const BatchVisitor&) override {
    std::abort();
  }
  void read_all(const Target&, Version, const BatchVisitor&) override { std::abort(); }
  std::uint64_t erase(const Target&, const Erasure&) override { std::abort(); }
  Sealed seal(const Target&, const Seal&, SealProgress) override { std::abort(); }
  void announce(const Announcement&) override { std::abort(); }
  void expire(const Target&, std::uint64_t, Moment) override { std::abort(); }
  void leave_history(const TableName&, const std::string&) override { std::abort(); }
  void evict(const TableName&, const std::string&) override { std::abort(); }
  void join_view(const TableName&, const std::string&, const std::string&, const Target&) override {
    std::abort();
  }

  void land_a_late_write() {
    if (late_.empty()) return;
    std::swap(world_.any(late_), late_.back());
    land(late_.back());
    late_.pop_back();
  }

  void drop_a_table() {
    if (!tables_.empty()) tables_.erase(std::string(world_.any(tables_).first));
  }

  // What a reader of the table's view gets.
  [[nodiscard]] Contents contents(const TableName& name) {
    Contents contents;
    const auto live = find_live(name);
    if (live == tables_.end()) return contents;
    for (const auto& [key, row] : live->second.rows) {
      if (row.deleted || row.version < live->second.floor) continue;
      for (const Column& column : live->second.columns) {
        const std::string value = row.values.contains(column.id) ? row.values.at(column.id)
                                                                 : column.backfill.value_or("");
        if (!value.empty()) contents[key][column.name] = value;
      }
    }
    return contents;
  }

  // Whether a fault may also be that an `alter` cannot be done in place.
  bool declines = false;
  std::set<TableName> refusing;
  // docs/guarantees.md has the one case in which a write must not land late.
  std::function<bool(const TableSpec&, Version)> lands_late;
  int creates = 0;
  int opens = 0;

 private:
  struct Row {
    Version version;
    bool deleted = false;
    // NULL is empty, and a column that was not written is left out.
    Values values;
  };
  struct Table {
    TableName name;
    std::vector<Column> columns;
    Version floor;
    bool staged = false;
    std::map<int, Row> rows;
  };
  struct Write {
    std::string id;
    TableSpec spec;
    std::vector<Row> rows;
  };

  static bool fits(const TableSpec& spec, const Table& table) {
    return spec.name == table.name && std::ranges::all_of(spec.columns, [&](const Column& column) {
             const Column* stored = with_id(table.columns, column.id);
             return stored != nullptr && stored->name == column.name;
           });
  }

  std::map<std::string, Table>::iterator find_live(const TableName& name) {
    return std::ranges::find_if(
        tables_, [&](const auto& it) { return !it.second.staged && it.second.name == name; });
  }

  Table& table_of(const Target& target) {
    if (!tables_.contains(target.id())) fail(Fault::kRejected, "there is no such table");
    return tables_.at(target.id());
  }

  void begin_ddl() {
    world_.meanwhile();
    LeaseCheck::pass();
    world_.may_fail();
  }

  TargetPtr end_ddl(const TableSpec& spec, const std::string& id) {
    world_.may_fail();
    return std::make_shared<Target>(spec, id);
  }

  bool land(const Write& write) {
    const auto table = tables_.find(write.id);
    if (table == tables_.end() || !fits(write.spec, table->second)) return false;
    for (const Row& row : write.rows) {
      Row& stored = table->second.rows[std::stoi(row.values.at(1))];
      if (row.version >= stored.version) stored = row;
    }
    return true;
  }

  World& world_;
  std::map<std::string, StateEntry> state_;
  std::map<std::string, Table> tables_;
  int last_id_ = 0;
  std::vector<Write> late_;
};

}  // namespace walferry
