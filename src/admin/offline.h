#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "plan/selection.h"
#include "state/record.h"
#include "status/status.h"

// Asking and telling a walferry that is not running, through what it left on both sides.
namespace walferry::admin {

// A connection with the lock that the source's active process would hold; null if one does.
// Throws kConfig if the slot's name is another source's.
[[nodiscard]] std::unique_ptr<postgres::Connection> lock_source(const Config& config,
                                                                const SourceSetup& setup);
// Throws kTransient where that gives null.
[[nodiscard]] std::unique_ptr<postgres::Connection> lock_idle_source(const Config& config,
                                                                     const SourceSetup& setup);

[[nodiscard]] SourceRecord read_record(StateStorage& destination, const SourceSetup& setup);

// What the source's catalog calls for now.
[[nodiscard]] Selection read_selection(postgres::Connection& source, const SourceSetup& setup,
                                       const SourceRecord& record);

// From the slots and the stored state. With no destination, only the slots are shown.
[[nodiscard]] PipelineStatus stored_status(const Config& config, StateStorage* destination);

// Changes what the next run is asked to do. Throws kTransient while the source is being replicated.
void change_requests(const Config& config, const SourceConfig& source, StateStorage& destination,
                     const std::function<void(Requests&)>& change);

// What walferry has made for one source, apart from the copies.
struct Removal {
  SourceSetup setup;
  // Its server is said to be gone, and is left alone.
  bool progress_only = false;
  bool slot = false;
  std::vector<std::string> publications;
  bool progress = false;
  // How many the progress has a record of.
  std::size_t histories = 0;
  std::vector<TableName> stashes;

  // For people, one thing each.
  [[nodiscard]] std::vector<std::string> items() const {
    std::vector<std::string> items;
    if (slot) items.push_back("the replication slot " + setup.slot());
    for (const std::string& name : publications) items.push_back("the publication " + name);
    if (!progress) return items;
    items.emplace_back("the progress stored in the destination");
    if (histories != 0) {
      items.back() += fmt::format(", with what it says of {} {}; the versions stay", histories,
                                  histories == 1 ? "history" : "histories");
    }
    for (const TableName& stash : stashes) {
      items.back() += fmt::format("; {} stays, which has kept rows' earlier values", stash.text());
    }
    return items;
  }
};

// A null destination is not asked. Both of these throw kTransient while the source is being
// replicated.
[[nodiscard]] Removal plan_removal(const Config& config, const SourceConfig& source,
                                   StateStorage* destination, bool progress_only);
void remove(const Config& config, const Removal& removal, StateStorage* destination);

}  // namespace walferry::admin
