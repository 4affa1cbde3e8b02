#include "recovery/resumption.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/timing.h"
#include "postgres/catalog/publication.h"
#include "postgres/catalog/server.h"
#include "postgres/replication/slot.h"
#include "recovery/lineage.h"
#include "state/state_format.h"

namespace walferry {
namespace {

class Resumer {
 public:
  Resumer(const SourceSetup& setup, postgres::Connection& source, LockHolder& replication,
          StateStore& store, Destination& destination,
          const std::optional<postgres::Commit>& last_seen)
      : setup_(setup),
        source_(source),
        replication_(replication),
        store_(store),
        destination_(destination),
        last_seen_(last_seen) {}

  Resumption run(const std::function<void()>& patience) {
    if (slot_ && !slot_->usable_here) {
      fail(Fault::kConfig,
           "the replication slot {} belongs to another database or plugin; give this source or "
           "this configuration another name",
           name_);
    }
    if (slot_ && slot_->active) {
      fail(Fault::kTransient, "the replication slot {} is in use; see pg_replication_slots", name_);
    }
    // Before the checkpoint is given up for it, since it may be a slip of the pen.
    if (record_.checkpoint && record_.checkpoint->publication != setup_.publication() &&
        !setup_.keeps_publication()) {
      require_all_row_changes(setup_, publication());
    }
    std::optional<Gap::Kind> mended;
    try {
      if (can_continue()) {
        sign_publication();
        take_up_inserts();
        return {slot_->confirmed, false};
      }
    } catch (const Gap& gap) {
      // A slot that walferry gives up is gone without a word: the destination was away.
      const bool given_up =
          !slot_ && setup_.source.max_retained_wal != 0 && gap.kind() == Gap::Kind::kMissed;
      if (setup_.source.on_gap != OnGap::kReload && !record_.requests.resync_all && !given_up) {
        if (!is_a_stranger()) record_gap(setup_, store_, gap);
        throw;
      }
      log::warn("{}: {}; loading every table again", setup_.source.name, gap.what());
      mended = gap.kind();
    }
    return {start_afresh(mended, patience), true};
  }

 private:
  bool can_continue() {
    std::optional<Checkpoint>& checkpoint = record_.checkpoint;
    const bool has_position = checkpoint && checkpoint->position.lsn != 0;
    if (has_position) {
      if (slot_is_usable()) follow_idle_slot(*checkpoint, *slot_);
      note_a_restart(*checkpoint);
      wait_for_a_standby(*checkpoint);
      check_history(*checkpoint, server_,
                    {[&] { return fork_point(checkpoint->timeline); },
                     [&] { return newest_stored().up_to; }});
      check_recovery(*checkpoint, server_, [&] { return postgres::recovered_up_to(source_); });
    }
    if (checkpoint && !checkpoint->gap.empty()) throw Gap(checkpoint->gap_kind, checkpoint->gap);
    check_slot(checkpoint, name_, slot_);
    // The old slot cannot decode with a publication that is younger than its position.
    if (!has_position || checkpoint->publication != setup_.publication()) return false;
    if (publication().oid != checkpoint->publication_oid) {
      throw Gap(Gap::Kind::kMissed,
                fmt::format("the publication {} was dropped", setup_.publication()));
    }
    checkpoint->timeline = server_.timeline;
    if (std::exchange(checkpoint->server, server_.run) != server_.run) {
      store_.write({encode_state(name_, *checkpoint)});
    }
    return true;
  }

  // A server that has restarted may have been restored, to a point that is past the checkpoint
  // and yet short of what the destination has. A new timeline says where it began instead.
  void note_a_restart(Checkpoint& checkpoint) const {
    if (!checkpoint.server || checkpoint.server->started == server_.run.started ||
        !slot_is_usable() || !checkpoint.gap.empty() ||
        (server_.timeline != checkpoint.timeline && timeline_is_exact(checkpoint))) {
      return;
    }
    const std::optional<postgres::Commit>& last = checkpoint.position.last_commit;
    UnprovenCommit newest;
    if (last_seen_ && (!last || last_seen_->lsn >= last->lsn)) {
      newest = {last_seen_->lsn, last_seen_->time};
    } else {
      // A standby's commits have their times from another machine's clock.
      const bool own_clock = !checkpoint.server->standby && !server_.run.standby;
      newest = {newest_stored().commit,
                own_clock ? server_.run.started : std::numeric_limits<std::int64_t>::max()};
    }
    if (newest.lsn >= checkpoint.position.lsn &&
        (!checkpoint.unproven || newest.lsn > checkpoint.unproven->lsn)) {
      checkpoint.unproven = newest;
    }
  }

  // After a crash, a standby takes connections before it is back at where it was.
  void wait_for_a_standby(const Checkpoint& checkpoint) const {
    const Lsn needed = replicated_up_to(checkpoint);
    if (server_.run.standby && server_.system == checkpoint.system && slot_is_usable() &&
        checkpoint.gap.empty() && slot_->server_position < needed) {
      fail(Fault::kTransient, "the standby has not yet replayed up to {}, which was replicated",
           format_lsn(needed));
    }
  }

  // Such a server, as behind a mistyped URL, shows no gap in the one that may yet come back.
  [[nodiscard]] bool is_a_stranger() const {
    return !slot_ && record_.checkpoint && record_.checkpoint->system != server_.system;
  }

  [[nodiscard]] bool slot_is_usable() const { return slot_ && !slot_->invalidated; }

  [[nodiscard]] std::optional<Lsn> fork_point(std::uint32_t timeline) const {
    return replication_.with([&](postgres::Connection& connection) {
      return postgres::fork_point(connection, server_.timeline, timeline);
    });
  }

  struct Newest {
    Lsn commit = 0;
    // Past the start of that commit, and no less than any load's position.
    Lsn up_to = 0;
  };

  [[nodiscard]] Newest newest_stored() const {
    std::vector<TableRef> tables;
    for (const auto& [key, table] : record_.tables) {
      if (!table.stale) tables.push_back({table.spec, table.target_id, table.floor});
    }
    const std::vector<Opened> opened = destination_.open(tables);
    std::vector<Version> versions(tables.size());
    in_parallel(tables.size(), [&](std::size_t at) {
      if (opened[at].error) throw Error(*opened[at].error);
      if (!opened[at].target) return;
      versions[at] = std::max(destination_.newest_version(*opened[at].target), tables[at].floor);
    });
    Newest newest;
    for (std::size_t at = 0; at < tables.size(); ++at) {
      const Version version = versions[at];
      if (version.epoch() != record_.tables.at(key_of(tables[at].spec)).epoch) continue;
      if (version.streamed()) newest.commit = std::max(newest.commit, version.commit_lsn());
      newest.up_to = std::max(newest.up_to, version.commit_lsn() + (version.streamed() ? 1 : 0));
    }
    return newest;
  }

  [[nodiscard]] postgres::Publication publication() const {
    return postgres::find_publication(source_, setup_.publication());
  }

  void sign_publication() const {
    if (setup_.keeps_publication()) postgres::sign_publication(source_, name_, setup_.owner());
  }

  // A role that may not make it does without, and copies those tables again instead.
  [[nodiscard]] postgres::Oid insert_publication() const {
    if (!setup_.keeps_publication()) return 0;
    const std::string name = setup_.publications().inserts;
    const postgres::Oid found = postgres::find_publication(source_, name).oid;
    if (found != 0 || server_.run.standby ||
        !postgres::read_server_info(source_).may_create_publication)
      return found;
    try {
      source_.query(postgres::create_insert_publication_sql(name, publication().generated_columns));
    } catch (const postgres::Refused& refused) {
      if (source_.broken()) throw;
      log::warn("{}: cannot create the publication {}: {}", setup_.source.name, name,
                refused.what());
    }
    return postgres::find_publication(source_, name).oid;
  }

  // One that is younger than the slot has to wait until the slot has passed its making.
  void take_up_inserts() {
    Checkpoint& checkpoint = *record_.checkpoint;
    const postgres::Oid present = insert_publication();
    if (present == checkpoint.insert_publication) return;
    const postgres::Oid usable =
        postgres::decodable_publication(source_, setup_.publications().inserts, name_);
    if (std::exchange(checkpoint.insert_publication, usable) != usable) {
      store_.write({encode_state(name_, checkpoint)});
    }
  }

  // The record says first that a slot is being made, so that a crash leaves none unaccounted for.
  Lsn start_afresh(std::optional<Gap::Kind> gap, const std::function<void()>& patience) {
    std::vector<StateEntry> entries;
    for (auto& [key, table] : record_.tables) {
      table.go_stale();
      if (gap == Gap::Kind::kForked) ++table.epoch;
      entries.push_back(encode_state(name_, table));
    }
    const bool mending = gap || (record_.checkpoint && record_.checkpoint->mending);
    Checkpoint& checkpoint = record_.checkpoint.emplace();
    checkpoint.mending = mending;
    checkpoint.system = server_.system;
    checkpoint.timeline = server_.timeline;
    checkpoint.server = server_.run;
    checkpoint.publication = setup_.publication();
    entries.push_back(encode_state(name_, checkpoint));
    store_.write(std::move(entries));

    if (setup_.keeps_publication() && publication().oid == 0) {
      source_.query(postgres::create_publication_sql(name_, source_.server_version(), {}));
    }
    sign_publication();
    const postgres::Publication found = publication();
    require_all_row_changes(setup_, found);
    checkpoint.publication_oid = found.oid;
    checkpoint.insert_publication = insert_publication();
    postgres::drop_slot(source_, name_);
    const Lsn position = create_slot(patience);
    // The new slot's position may not have reached that log yet.
    if (source_.log_is_remote()) std::ignore = postgres::durable_position(source_);
    checkpoint.position.lsn = position;
    store_.write({encode_state(name_, checkpoint)});
    return checkpoint.position.lsn;
  }

  Lsn create_slot(const std::function<void()>& patience) {
    std::optional<Clock::time_point> tell_at = Clock::now() + std::chrono::seconds(2);
    const auto wait = [&] {
      patience();
      if (!tell_at || Clock::now() < *tell_at) return;
      tell_at.reset();
      log::info("{}: the new slot waits for the server's open transactions to end{}",
                setup_.source.name,
                server_.run.standby ? "; if the primary is idle, run SELECT "
                                      "pg_log_standby_snapshot() there"
                                    : "");
    };
    const Lsn position = replication_.with([&](postgres::Connection& connection) {
      return postgres::create_slot(connection, name_, wait);
    });
    log::info("{}: created the replication slot {}", setup_.source.name, name_);
    return position;
  }

  const SourceSetup& setup_;
  const std::string name_ = setup_.slot();
  postgres::Connection& source_;
  LockHolder& replication_;
  StateStore& store_;
  SourceRecord& record_ = store_.record();
  Destination& destination_;
  const std::optional<postgres::Commit> last_seen_;
  const postgres::Identity server_ = replication_.with(postgres::identify);
  const std::optional<postgres::Slot> slot_ = postgres::read_slot(source_, name_);
};

}  // namespace

Resumption resume(const SourceSetup& setup, postgres::Connection& source, LockHolder& replication,
                  StateStore& store, Destination& destination,
                  const std::optional<postgres::Commit>& last_seen,
                  const std::function<void()>& patience) {
  return Resumer(setup, source, replication, store, destination, last_seen).run(patience);
}

void record_gap(const SourceSetup& setup, StateStore& store, const Gap& gap) {
  std::optional<Checkpoint>& checkpoint = store.record().checkpoint;
  if (!checkpoint) return;
  checkpoint->gap = gap.what();
  checkpoint->gap_kind = gap.kind();
  try {
    store.write({encode_state(setup.slot(), *checkpoint)});
  } catch (const Error& error) {
    log::debug("{}: cannot record the gap: {}", setup.source.name, error.what());
  }
}

}  // namespace walferry
