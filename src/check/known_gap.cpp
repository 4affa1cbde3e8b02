#include "check/known_gap.h"

#include <fmt/core.h>

#include "recovery/lineage.h"

namespace walferry::check {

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
    return KnownGap{fmt::format("changes may be missing: {}. {}", gap.what(),
                                mends ? "The next run loads every table again"
                                      : "To load every table again, run `walferry resync --all`"),
                    mends};
  }
}

}  // namespace walferry::check
