// How a table that has missed changes gets a table to load into, and how its loads begin and end.

#include <utility>

#include "base/log.h"
#include "model/typing.h"
#include "plan/kept_rows.h"
#include "plan/schema_diff.h"
#include "status/advice.h"
#include "sync/table/table_sync.h"

namespace walferry {
namespace {

constexpr std::size_t kStashesAtOnce = 2;

}  // namespace

// A watched leaf's changes come only with a load, and a removal needs the row that it cancels. A
// snapshot is of whole tables.
bool TableSync::needs_older_rows() const {
  return context_.setup.source.mode != Mode::kStreamOnly || desired_->shape.is_watched() ||
         desired_->spec.keyless() || desired_->spec.history != 0;
}

bool TableSync::needs_load() const {
  return !record_.target_id.empty() || context_.streaming || needs_older_rows();
}

bool TableSync::watches() const {
  return desired_ && context_.setup.streams() && record_.loaded && record_.shape.is_watched();
}

void TableSync::create(Tick& tick) {
  drop_spent_stash();
  if (planned_ || tick.vacating.contains(desired_->spec.name)) return;
  if (!starting_since_) {
    // With no key, the changes wait from here until the load has its snapshot.
    const bool ahead = !channel_ && tick.load_slots != 0 && !desired_->shape.streams_without_key();
    const std::size_t room = tick.load_slots + (ahead ? tick.made_ahead : 0);
    // A channel that is closed holds changes back, so it cannot wait for a turn to load.
    const bool urgent = !needs_load() || (channel_ && channel_->closed_since());
    const bool same_method = record_.shape.method == desired_->shape.method;
    if (!urgent && same_method && !watch_.may_copy(tick)) return;
    if (!urgent && tick.copying + tick.about_to_copy >= room) return;
    starting_since_ = tick.now;
    ++tick.about_to_copy;
  }
  if (channel_ && !channel_->close()) return;
  const Observation* seen = tick.ask(ticket_, kPosition);
  if (seen == nullptr) return;
  const bool first = record_.target_id.empty();
  const Version highest =
      std::max({record_.floor, record_.kept.loaded_at, Version{record_.history.sealed, 0}});
  action::Create create{
      desired_, typed_like(record_.spec, desired_->spec), {}, seen->position, highest, first};
  create.former = first ? former_ : ref(record_.spec);
  for (Column& column : create.spec.columns) column.backfill.reset();
  if (keeps_of(record_, *desired_).any()) {
    create.spec = with_room_for_kept_rows(std::move(create.spec), record_, desired_->shape.oid);
    create.withdrawn = withdrawn_columns(record_, *desired_);
    if (const auto stash = stash_for(record_, create.spec, desired_->shape.oid,
                                     context_.setup.destination.state_database, seen->position)) {
      // Each takes one of the threads that all DDL shares, for as long as a load might.
      if (tick.stashing++ >= kStashesAtOnce) return;
      const KeptRecord::Earlier& member = record_.kept.earlier.back();
      record_.kept.stashes.insert(stash->name);
      ++revision_;
      plan(action::Stash{{member.specs.front(), member.id, record_.floor}, *stash}, true);
      return;
    }
  }
  if (first && needs_load()) create.floor = Version::at(record_.epoch, seen->position);
  plan(std::move(create), !first);
}

void TableSync::stashed(const Target& stash) {
  KeptRecord::Earlier& member = record_.kept.earlier.back();
  member = {stash.id(), member.source, {stash.spec()}};
  ++revision_;
}

void TableSync::drop_spent_stash() {
  if (const TableName* name = record_.kept.spent_stash()) {
    plan(action::DropStash{{.name = *name, .owner = record_.spec.owner}}, true);
  }
}

void TableSync::created(const action::Create& create, const Outcome& outcome) {
  // A load must outrank all that is there, even rows from a server whose log had got further.
  const Version newest = outcome.newest;
  std::uint32_t epoch = std::max(record_.epoch, newest.epoch());
  if (newest > Version::at(epoch, create.position)) ++epoch;
  if (epoch > Version::kLastEpoch) {
    invalidate("");
    fail(Fault::kConfig,
         "the source's log has gone back more than {} times; drop the destination table and run "
         "{} to start afresh",
         Version::kLastEpoch, command_for("remove", context_.link->source));
  }
  const bool keeps_rows = keeps_of(record_, *create.desired).any();
  if (outcome.replaces && keeps_rows && record_.kept.earlier.empty()) {
    invalidate("");
    fail(Fault::kConfig,
         "{} has other columns or another layout, and walferry has no record by which to carry its "
         "kept rows over; rename that table to keep them, or drop it",
         create.spec.name.text());
  }
  // A table that is to replace one with rows must not stay empty.
  const bool loads = needs_load() || outcome.replaces;
  const bool same_table = outcome.target->id() == record_.target_id;
  // In the same table, changes from the load's position on show at once. So must those before it.
  // In any table, they may be all that is left of rows that it keeps.
  record_.continuous = channel_ && epoch == record_.epoch && (same_table || keeps_rows);
  note_kept_rows(record_, *create.desired, Version::at(epoch, create.position));
  if (!same_table) {
    sealer_.start_afresh();
    if (!outcome.replaces) record_.kept.earlier.clear();
  }
  record_.unswept = newest != Version{} || !record_.target_id.empty();
  record_.epoch = epoch;
  record_.source_table = create.desired->source_table;
  record_.spec = typed_like(outcome.target->spec(), create.spec);
  record_.shape = create.desired->shape;
  record_.target_id = outcome.target->id();
  record_.recent_leaves.clear();
  record_.stale = false;
  if (!record_.continuous) {
    record_.earlier_layouts.clear();
    record_.truncations.clear();
    record_.cuts.clear();
    record_.summed_up_to = {};
    channel_.emplace(context_, monitor_, record_);
    gc_ = {};
  }
  gc_.sweep_again();
  reloads_in_place_ = record_.loaded && !outcome.empty && !outcome.replaces;
  lenient_below_ = 0;
  target_ = outcome.target;
  if (loads) {
    // The route comes first, so that no commit from the load's position on can have passed by.
    record_.load = LoadState{Version::at(epoch, create.position)};
    unpositioned_ = {outcome.empty ? std::optional(create.floor) : std::nullopt};
  } else {
    record_.unexposed = true;
    ++revision_;
  }
  // The catalog may have moved on since the action began.
  follow_desired();
}

void TableSync::position(Tick& tick) {
  // An earlier load, whose rows the new floor must hide, may have had this very position.
  const Observation* seen =
      tick.ask(ticket_, load_questions() | (record_.unswept ? kNewPosition : 0) |
                            (record_.shape.is_watched() ? kCounts : 0));
  if (seen == nullptr) return;
  if (desired_) watch_.load_begins(tick, *desired_);
  begin_load(true, *seen);
  // Then the view is right as it is, and the load's end needs no DDL.
  if (unpositioned_->view_floor == record_.load->version) record_.floor = record_.load->version;
  unpositioned_.reset();
  route();
  use_target(target_);
  log::write(level_for_loads(), label() + ": loading into " + record_.spec.name.text());
}

void TableSync::begin_load(bool whole, const Observation& seen) {
  const Lsn position = seen.position;
  LoadState& load = record_.load.emplace(LoadState{Version::at(record_.epoch, position), whole});
  load.reload = whole && record_.unswept;
  if (has_history()) load.time = seen.after_position;
  load.leaves = std::exchange(record_.unloaded_leaves, {});
  load.lost = std::exchange(record_.lost, {});
  if (whole) {
    load.leaves.clear();
    if (!desired_ || !spares_kept_rows(record_, *desired_)) load.lost.clear();
    for (const auto& [oid, leaf] : record_.shape.leaves) load.leaves.push_back(oid);
  }
  if (!load.leaves.empty()) channel_->unsettle(position);
  context_.link->has_read(position);
  load_.emplace(context_, false);
  load_revision_ = ++revision_;
  monitor_->with([&](TableStatus& status) {
    if (whole || !load.leaves.empty()) ++status.loads;
    status.pages_done = status.pages_total = status.load_rows = 0;
  });
}

void TableSync::load(Tick& tick) {
  if (!desired_) return;
  if (!record_.load) {
    const Observation* seen = tick.ask(ticket_, load_questions() | kNewPosition);
    if (seen == nullptr) return;
    begin_load(false, *seen);
  }
  // A successor must know which leaves' rows may be in the copy, as they could be detached by then.
  if (!record_.load->whole && !is_saved(tick, load_revision_)) return;

  const auto progressed = [this] {
    ++revision_;
    failure_.reset();
  };
  const auto cut = [this] {
    ++revision_;
    route();
    open_channel();
  };
  load_->step(tick, {record_, *desired_, target_, *channel_, progressed, cut});
  if (load_->stage() >= LoadRun::Stage::kQueued) starting_since_.reset();
  if (load_->stage() == LoadRun::Stage::kSpoiled) {
    reload("it changed or failed while it was being loaded");
  } else if (load_->stage() == LoadRun::Stage::kDone) {
    end_load();
  }
}

void TableSync::end_load() {
  const bool spares = spares_kept_rows(record_, *desired_);
  const LoadState load = *std::exchange(record_.load, std::nullopt);
  if (const std::optional<Baseline>& baseline = load_->baseline()) {
    record_.history.baselines.push_back(*baseline);
    if (load.whole) sealer_.add_ending({load.version, load.time});
  }
  settle_checksum(load);
  watch_.load_has_ended();
  if (load.whole) {
    const std::chrono::duration<double> took = Clock::now() - load_->began();
    log::write(level_for_loads(),
               fmt::format("{}: loaded {} rows in {:.1f} s", label(), load_->rows(), took.count()));
    routine_reload_ = false;
    if (spares) {
      record_.kept.loaded_at = load.version;
    } else {
      raise_floor(load.version);
    }
    record_.unexposed = record_.unexposed || load.reload;
    record_.loaded = true;
    record_.continuous = false;
  }
  load_.reset();
  ++revision_;
  route();
  // Another load of leaves may be due, which is no change of phase.
  context_.link->monitor->bell.ring();
}

void TableSync::settle_checksum(const LoadState& load) {
  const std::optional<Checksum> before = record_.checksum;
  if (load.whole) record_.checksum = 0;
  const bool read_polled = std::ranges::any_of(record_.shape.leaves, [&](const auto& leaf) {
    return leaf.second.polled && std::ranges::count(load.leaves, leaf.first) != 0;
  });
  if (!read_polled && !(load.whole && record_.shape.is_watched())) return;
  if (record_.loaded) watch_.charge_for_load(load_->busy());
  const std::optional<Checksum> read = load_->checksum();
  record_.checksum =
      record_.checksum && read ? std::optional(*record_.checksum + *read) : std::nullopt;
  if (record_.shape.method == Method::kInserts) {
    channel_->get()->insert_sum.replace(*load_->reading(), read.value_or(0));
  }
  if (load.whole && read) {
    watch_.loaded(record_, before);
  } else {
    watch_.doubt(record_);
  }
}

}  // namespace walferry
