#pragma once

#include <map>
#include <memory>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "base/log.h"
#include "sync/table/table_sync.h"

namespace walferry {

// A session's tables, kept in step with the source's catalog. No I/O.
class TableSet {
 public:
  // What a save has to store.
  struct Changes {
    std::optional<ExclusionRecord> exclusions;
    std::vector<TableRecord> tables;
    std::set<TableKey> erased;
  };

  // Takes the tables and the exclusions out of `stored`. `system` is as in Known.
  TableSet(Context& context, SourceRecord& stored, std::string system);

  [[nodiscard]] std::shared_ptr<const Selection> select_from(const postgres::Catalog& catalog);
  // `unpublished` has the reasons why tables cannot be added to the publication, or removed.
  void apply(const std::shared_ptr<const Selection>& selection, const postgres::Catalog& catalog,
             const std::map<TableName, std::string>& unpublished);
  void step(Tick& tick);

  [[nodiscard]] auto all() const {
    return tables_ | std::views::values |
           std::views::transform([](const auto& table) -> TableSync& { return *table; });
  }
  [[nodiscard]] TableSync* with_channel(const TableChannel& channel) const;
  // Whether a table was asked for and has no copy.
  [[nodiscard]] bool has_refusals() const { return has_refusals_; }

  [[nodiscard]] bool dirty() const;
  [[nodiscard]] Changes begin_save();
  void saved();

 private:
  void follow_renames(const Selection& selection);
  void retire_unwanted(const Selection& selection, const postgres::Catalog& catalog);
  void pass_on_histories();
  void recheck_in_turn(const Tick& tick);
  void show(const Selection& selection);
  void tell_once(log::Level level, const std::string& message);

  Context& context_;
  const std::string system_;
  const postgres::Oid insert_publication_;
  ExclusionRecord exclusions_;
  std::optional<ExclusionRecord> saving_exclusions_;
  // Storing them again in this term outranks what an earlier process may yet write.
  bool exclusions_dirty_;
  std::map<TableKey, std::unique_ptr<TableSync>> tables_;
  std::set<TableKey> erased_;
  std::set<TableKey> erasing_;

  bool has_refusals_ = false;
  std::set<std::string> told_;
  std::set<std::string> told_before_;
  Clock::time_point last_recheck_ = Clock::now();
  std::size_t rechecks_ = 0;
};

}  // namespace walferry
