#include "pipeline/resumption.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/timing.h"
#include "pipeline/lineage.h"
#include "pipeline/state_format.h"
#include "postgres/publication.h"
#include "postgres/slot.h"

namespace walferry {
namespace {

class Resumer {
 public:
  Resumer(const SourceSetup& setup, postgres::Connection& source, postgres::Connection& replication,
          StateStore& store, Destination& destination)
      : setup_(setup),
        name_(setup.slot()),
        source_(source),
        replication_(replication),
        store_(store),
        record_(store.record()),
        destination_(destination),
        server_(postgres::identify(replication)),
        slot_(postgres::read_slot(source, name_)) {}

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
    bool forked = false;
    try {
      if (can_continue()) return {slot_->confirmed, false};
    } catch (const Gap& gap) {
      // A slot that walferry gives up is gone without a word: the destination was away.
      const bool given_up =
          !slot_ && setup_.source.max_retained_wal != 0 && gap.kind() == Gap::Kind::kMissed;
      if (setup_.source.on_gap != OnGap::kReload && !record_.requests.resync_all && !given_up) {
        record_gap(setup_, store_, gap);
        throw;
      }
      log::warn("{}: {}; loading every table again", setup_.source.name, gap.what());
      forked = gap.kind() == Gap::Kind::kForked;
    }
    return {start_afresh(forked, patience), true};
  }

 private:
  bool can_continue() {
    std::optional<Checkpoint>& checkpoint = record_.checkpoint;
    const bool has_position = checkpoint && checkpoint->position.lsn != 0;
    if (has_position) {
      check_history(*checkpoint, server_,
                    {[&] {
                       return postgres::fork_point(replication_, server_.timeline,
                                                   checkpoint->timeline);
                     },
                     [&] { return newest_stored(); }});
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
    return true;
  }

  [[nodiscard]] Lsn newest_stored() const {
    Lsn newest = 0;
    for (const auto& [key, replica] : record_.replicas) {
      const TargetPtr target =
          replica.stale ? nullptr : destination_.open(replica.spec, replica.target_id);
      if (!target) continue;
      const Version version = std::max(destination_.newest_version(*target), replica.floor);
      // A commit is lost unless the fork is past its start.
      if (version.epoch() == replica.epoch) {
        newest = std::max(newest, version.commit_lsn() + (version.change == 0 ? 0 : 1));
      }
    }
    return newest;
  }

  [[nodiscard]] postgres::Publication publication() const {
    return postgres::read_catalog(
               source_, setup_.publication(),
               [](const postgres::Catalog&) { return std::set<postgres::Oid>{}; })
        .publication;
  }

  // The record says first that a slot is being made, so that a crash leaves none unaccounted for.
  Lsn start_afresh(bool forked, const std::function<void()>& patience) {
    std::vector<StateEntry> entries;
    for (auto& [key, replica] : record_.replicas) {
      replica.go_stale();
      replica.versions_unknown = true;
      if (forked) ++replica.epoch;
      entries.push_back(encode_state(name_, replica));
    }
    Checkpoint& checkpoint = record_.checkpoint.emplace();
    checkpoint.system = server_.system;
    checkpoint.timeline = server_.timeline;
    checkpoint.publication = setup_.publication();
    entries.push_back(encode_state(name_, checkpoint));
    store_.write(std::move(entries));

    if (setup_.keeps_publication() && publication().oid == 0) {
      source_.query(postgres::create_publication_sql(name_, source_.server_version(), {}));
    }
    const postgres::Publication found = publication();
    require_all_row_changes(setup_, found);
    checkpoint.publication_oid = found.oid;
    postgres::drop_slot(source_, name_);
    checkpoint.position.lsn = create_slot(patience);
    store_.write({encode_state(name_, checkpoint)});
    return checkpoint.position.lsn;
  }

  Lsn create_slot(const std::function<void()>& patience) {
    std::optional<Clock::time_point> tell_at = Clock::now() + std::chrono::seconds(2);
    const Lsn position = postgres::create_slot(replication_, name_, [&] {
      patience();
      if (!tell_at || Clock::now() < *tell_at) return;
      tell_at.reset();
      log::info("{}: the new slot waits for the server's open transactions to end",
                setup_.source.name);
    });
    log::info("{}: created the replication slot {}", setup_.source.name, name_);
    return position;
  }

  const SourceSetup& setup_;
  const std::string name_;
  postgres::Connection& source_;
  postgres::Connection& replication_;
  StateStore& store_;
  SourceRecord& record_;
  Destination& destination_;
  const postgres::Identity server_;
  const std::optional<postgres::Slot> slot_;
};

}  // namespace

Resumption resume(const SourceSetup& setup, postgres::Connection& source,
                  postgres::Connection& replication, StateStore& store, Destination& destination,
                  const std::function<void()>& patience) {
  return Resumer(setup, source, replication, store, destination).run(patience);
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
