#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "pipeline/replica.h"
#include "postgres/catalog/catalog.h"

namespace walferry {

// A session's tables, kept in step with the source's catalog.
class ReplicaSet {
 public:
  ReplicaSet(Context& context, std::map<TableKey, TableRecord> stored,
             ExclusionRecord exclusions, postgres::Oid publication);

  // Cheap while nothing has changed. Throws Gap if the publication is not the one it was.
  void look_at_catalog(Lsn checkpoint);
  // Whether a failed change to the publication should be tried again by now.
  [[nodiscard]] bool retry_due(Clock::time_point now) const {
    return publishing_backoff_.failing() && now >= publishing_backoff_.next();
  }
  void advance(Turn& turn);

  [[nodiscard]] Replica* with_channel(const TableChannel& channel) const;
  void for_each(const std::function<void(Replica&)>& visit) const;
  // Tables that were asked for and have no copy, with the reasons.
  [[nodiscard]] const std::vector<std::string>& refusals() const { return refusals_; }

  // Whether the destination was away when a table was to be made.
  [[nodiscard]] bool awaits_destination() const;
  [[nodiscard]] bool complete() const;
  [[nodiscard]] bool dirty() const;
  [[nodiscard]] std::vector<StateEntry> changed_entries() const;
  void saved();

 private:
  void read_catalog();
  [[nodiscard]] Selection select_tables();
  void reconcile();
  void follow_renames(const Selection& selection);
  void apply(const Selection& selection, const std::map<TableName, std::string>& unpublished);
  void show(const Selection& selection);
  void tell_once(log::Level level, const std::string& message);
  void check_a_target(Turn& turn);

  Context& context_;
  const postgres::Oid publication_;
  const std::string system_;
  postgres::Catalog catalog_;
  ExclusionRecord exclusions_;
  // Storing it again in this term outranks what an earlier process may yet write.
  bool exclusions_dirty_;
  std::map<TableKey, std::unique_ptr<Replica>> replicas_;
  std::vector<TableKey> erased_;
  std::vector<std::string> refusals_;
  std::set<std::string> told_;
  std::set<std::string> told_before_;
  Backoff publishing_backoff_{std::chrono::seconds(5)};
  Clock::time_point last_check_ = Clock::now();
  std::size_t next_to_check_ = 0;
};

}  // namespace walferry
