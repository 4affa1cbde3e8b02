#include "recovery/lineage.h"

#include "state/idle_position.h"

namespace walferry {

Lsn replicated_up_to(const Checkpoint& checkpoint) {
  return std::max({checkpoint.position.lsn, checkpoint.read_horizon,
                   checkpoint.unproven ? checkpoint.unproven->lsn + 1 : 0});
}

bool timeline_is_exact(const Checkpoint& checkpoint) {
  return !checkpoint.server || !checkpoint.server->standby;
}

void check_history(const Checkpoint& checkpoint, const postgres::Identity& server,
                   const HistoryQuestions& ask) {
  if (server.system != checkpoint.system) {
    throw Gap(Gap::Kind::kForked,
              fmt::format("the source is another PostgreSQL cluster than before (system identifier "
                          "{}, not {})",
                          server.system, checkpoint.system));
  }
  const Lsn known = replicated_up_to(checkpoint);
  if (server.timeline != checkpoint.timeline) {
    const std::optional<Lsn> fork = ask.fork_point();
    if (!fork ||
        (timeline_is_exact(checkpoint) && (*fork < known || *fork < ask.newest_stored()))) {
      throw Gap(Gap::Kind::kForked,
                fmt::format("the source is on timeline {}, which lacks commits of timeline {} that "
                            "may have been replicated, as after a restore or a lossy failover",
                            server.timeline, checkpoint.timeline));
    }
  }
  if (server.position < known) {
    throw restored(fmt::format("the source's log ends at {}, but was replicated up to {}",
                               format_lsn(server.position), format_lsn(known)));
  }
}

void check_recovery(const Checkpoint& checkpoint, const postgres::Identity& server,
                    const std::function<std::optional<Lsn>()>& recovered_up_to) {
  if (!checkpoint.server || checkpoint.server->started == server.run.started ||
      checkpoint.server->standby || server.run.standby || server.timeline != checkpoint.timeline) {
    return;
  }
  const std::optional<Lsn> end = recovered_up_to();
  if (!end) return;
  // Where a record ends with its page, the position that was noted is past the next one's header.
  constexpr Lsn kPage = 8192;
  constexpr Lsn kLongestPageHeader = 40;
  if (*end + (*end % kPage == 0 ? kLongestPageHeader : 0) >= checkpoint.read_horizon) return;
  throw restored(
      fmt::format("the source recovered its log up to {}, but its tables were read at {}",
                  format_lsn(*end), format_lsn(checkpoint.read_horizon)));
}

void follow_idle_slot(Checkpoint& checkpoint, const postgres::Slot& slot) {
  Position& position = checkpoint.position;
  if (!has_idled(position.lsn, slot.confirmed)) return;
  if (position.idle_from == 0) position.idle_from = position.lsn;
  position.lsn = slot.confirmed;
}

void check_slot(const std::optional<Checkpoint>& checkpoint, const std::string& name,
                const std::optional<postgres::Slot>& slot) {
  const auto missed = [&](const std::string& what) {
    return Gap(Gap::Kind::kMissed, fmt::format("the replication slot {} {}", name, what));
  };
  if (!checkpoint) {
    if (!slot) return;
    throw missed(
        "exists, but the destination has no record of it: the destination was wiped, or the slot "
        "feeds another one and this configuration needs a name of its own");
  }
  if (checkpoint->position.lsn == 0) return;
  if (!slot) throw missed("is gone");
  if (slot->invalidated) throw missed("was invalidated by the server");
  if (slot->confirmed > checkpoint->position.lsn &&
      !has_idled(checkpoint->position.lsn, slot->confirmed)) {
    throw missed(
        fmt::format("is at {}, past the stored position {}: it was made again, or read by "
                    "something else",
                    format_lsn(slot->confirmed), format_lsn(checkpoint->position.lsn)));
  }
}

}  // namespace walferry
