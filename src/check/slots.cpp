#include "check/slots.h"

#include "status/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/log.h"
#include "config/naming.h"
#include "recovery/lineage.h"
#include "state/state_format.h"

namespace walferry::check {
namespace {

// A slot's name can start like ours and be another configuration's. Its tables say whose it is.
std::vector<std::string> recorded_slots(const Config& config, StateStorage& destination) {
  std::map<std::string, SourceRecord> records;
  for (const StateEntry& entry : destination.read_state(slot_prefix(config.name))) {
    const std::string slot = entry.key.substr(0, entry.key.find('/'));
    try {
      decode_state(slot, entry, records[slot]);
    } catch (const Error& error) {
      log::debug("{}", error.what());
    }
  }
  const auto is_ours = [&](const auto& stored) {
    return stored.second.spec.owner.starts_with(config.name + "/");
  };
  std::vector<std::string> slots;
  for (const auto& [slot, record] : records) {
    if (record.checkpoint && std::ranges::any_of(record.tables, is_ours)) slots.push_back(slot);
  }
  return slots;
}

}  // namespace

std::optional<KnownGap> known_gap(const SourceSetup& setup, const SourceRecord& record,
                                  const std::optional<postgres::Slot>& slot) {
  const std::optional<Checkpoint>& checkpoint = record.checkpoint;
  if (!setup.streams() || (checkpoint && slot && slot->active)) return std::nullopt;
  try {
    if (checkpoint && !checkpoint->gap.empty()) throw Gap(checkpoint->gap_kind, checkpoint->gap);
    check_slot(checkpoint, setup.slot(), slot);
    return std::nullopt;
  } catch (const Gap& gap) {
    const bool given_up =
        !slot && setup.source.max_retained_wal != 0 && gap.kind() == Gap::Kind::kMissed;
    const bool mends =
        given_up || setup.source.on_gap == OnGap::kReload || record.requests.resync_all;
    const std::string next = mends ? "The next run loads every table again"
                                   : "To load every table again, run " +
                                         command_for("resync --all --from", setup.source.name);
    return KnownGap{fmt::format("changes may be missing: {}. {}", gap.what(), next), mends};
  }
}

std::vector<std::string> leftover_slots(const Config& config, const Preflight& seen,
                                        StateStorage* destination) {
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
    // If this source has a slot from an earlier mode, the loop above has seen it. Stored progress
    // is a hint only for slots in databases that were not looked at.
    accounted_for.insert(survey.setup.slot());
  }
  if (destination == nullptr || std::ranges::none_of(seen.sources, &Survey::has_run)) {
    return warnings;
  }
  for (const std::string& slot : recorded_slots(config, *destination)) {
    if (accounted_for.contains(slot)) continue;
    warnings.push_back(fmt::format(
        "the replication slot {} is no source's any more, and retains WAL if it still exists; "
        "`walferry remove SOURCE --url URL` drops it and its stored progress, or --progress-only "
        "just that",
        slot));
  }
  return warnings;
}

}  // namespace walferry::check
