#include "pipeline/leftovers.h"

#include <algorithm>
#include <set>

#include "config/naming.h"
#include "pipeline/state_format.h"

namespace walferry {

std::vector<std::string> leftover_slots(const Config& config, const Preflight& seen,
                                        Destination* destination) {
  std::set<std::string> accounted_for;
  for (const Survey& survey : seen.sources) {
    if (survey.setup.streams()) accounted_for.insert(survey.setup.slot());
  }
  std::vector<std::string> warnings;
  for (const Survey& survey : seen.sources) {
    if (!survey.server) continue;
    for (const auto& [slot, active] : survey.server->slots) {
      if (!accounted_for.insert(slot).second || active) continue;
      warnings.push_back(fmt::format(
          "nothing reads the replication slot {0} in the database of source {1}, and it retains "
          "WAL; unless another walferry is to go on from it, run `walferry remove` with the "
          "configuration that made it, or SELECT pg_drop_replication_slot('{0}')",
          slot, survey.setup.source.name));
    }
    // Its database was looked at, so its old progress has nothing more to tell.
    accounted_for.insert(survey.setup.slot());
  }
  if (destination == nullptr || std::ranges::none_of(seen.sources, &Survey::has_run)) {
    return warnings;
  }
  for (const StateEntry& entry : destination->read_state(slot_prefix(config.name))) {
    const std::string slot = entry.key.substr(0, entry.key.find('/'));
    if (entry.key != checkpoint_key(slot) || !accounted_for.insert(slot).second) continue;
    warnings.push_back(fmt::format(
        "the destination has the progress of the replication slot {}, which is no source's in "
        "this configuration; unless another walferry reads it, it retains WAL until `walferry "
        "remove SOURCE --url URL`",
        slot));
  }
  return warnings;
}

}  // namespace walferry
