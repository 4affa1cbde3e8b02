#include "pipeline/replica.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "load/copy_request.h"
#include "plan/schema_diff.h"

namespace walferry {
namespace {

bool loses_a_column(const TableSpec& from, const TableSpec& to) {
  return std::ranges::any_of(from.columns, [&](const Column& column) {
    return std::ranges::count(to.columns, column.id, &Column::id) == 0;
  });
}

}  // namespace

Replica::Replica(Context& context, TableRecord state)
    : context_(context),
      state_(std::move(state)),
      // Storing it again in this term outranks what an earlier process may yet write.
      dirty_(!state_.target_id.empty()),
      ddl_unanswered_(state_.altering_from.has_value()),
      monitor_(context.link->monitor->table({key_of(state_.spec), state_.source_table})),
      apply_truncate_(context.setup.source.truncate == OnTruncate::kApply),
      upkeep_(context),
      poll_(context),
      resumes_load_(state_.load || !state_.unloaded_leaves.empty()) {
  if (state_.stale && !state_.continuous) return;
  make_channel();
  route();
}

Replica::~Replica() {
  drop_channel();
}

std::string Replica::label() const {
  return label_of(context_.link->source, monitor_->get());
}

void Replica::want(const DesiredTable& desired, Lsn position, const std::string& obstacle) {
  desired_ = desired;
  apply_truncate_ = desired.apply_truncate;
  obstacle_ = obstacle;
  retire_at_.reset();
  monitor_ = context_.link->monitor->table({key_of(desired.spec), desired.source_table});
  if (!channel_) return;
  channel_->monitor.exchange(monitor_);
  std::optional<std::string> reason = reason_to_reload(state_, desired);
  if (!reason && ddl_unanswered_ && needs_ddl(state_, desired)) {
    reason = "its columns changed while it was being altered";
  } else if (!reason && !state_.loaded && !state_.load && needs_older_rows()) {
    reason = "its older rows were never loaded";
  }
  if (reason) reload(*reason);
  if (!state_.stale) {
    dirty_ = adopt(state_, desired, position) || dirty_;
    // Rows in the new shape must wait for the DDL.
    if (state_.altering_from) channel_->close();
    route();
  } else if (!obstacle.empty() || !takes_older_changes(state_, desired)) {
    invalidate("");
  } else if (channel_ && (reason || needs_ddl(state_, desired))) {
    // The route is out of date, so the changes wait for the load's.
    channel_->close();
  }
}

void Replica::retire(const std::string& reason, Lsn position) {
  if (retire_at_) return;
  if (!state_.stale)
    log::warn("{}: {}; {} keeps its rows", label(), reason, state_.spec.name.text());
  desired_.reset();
  obstacle_ = reason;
  retire_at_ = position;
  failure_.reset();
  if (state_.stale || state_.load) invalidate("");
}

void Replica::refuse(const std::string& reason) {
  desired_.reset();
  retire_at_.reset();
  obstacle_ = reason;
  invalidate("");
}

void Replica::reload(const std::string& reason) {
  if (state_.stale) return;
  const bool has_every_change = !state_.load || !state_.load->whole || state_.continuous;
  if (!has_every_change || state_.altering_from || !context_.setup.streams() || trouble()) {
    invalidate(reason);
    return;
  }
  go_stale(reason);
  state_.continuous = true;
}

void Replica::invalidate(const std::string& reason) {
  if (!channel_) return;
  drop_channel();
  go_stale(state_.stale ? "" : reason);
}

void Replica::go_stale(const std::string& reason) {
  if (desired_ && !reason.empty()) log::info("{}: reloading, because {}", label(), reason);
  load_.reset();
  copied_at_.reset();
  state_.go_stale();
  ddl_unanswered_ = resumes_load_ = false;
  // A reload must also outrank a row that someone else has written.
  state_.versions_unknown = true;
  dirty_ = true;
}

void Replica::answer(SchemaMismatch doubt) {
  if (doubt.reload) reload(doubt.reason);
  if (!state_.stale || !channel_) {
    doubt.answered.set_value();
    return;
  }
  channel_->close();
  doubt_ = {std::move(doubt), Clock::now()};
}

// The stream, and so every other table, waits for this. A hole is the lesser evil after a moment.
void Replica::answer_waiting_doubt(Turn& turn) {
  if (!doubt_) return;
  turn.again_soon = true;
  if (state_.stale && Clock::now() - doubt_->second > std::chrono::seconds(1)) invalidate("");
  if (state_.stale && channel_) return;
  doubt_->first.answered.set_value();
  doubt_.reset();
}

void Replica::truncate(Version version) {
  if (version <= state_.floor) return;
  log::info("{}: truncated", label());
  state_.floor = version;
  state_.unexposed = state_.unswept = dirty_ = true;
  route();
}

void Replica::forget_layouts(Lsn checkpoint) {
  const auto passed = [&](const Layout& layout) { return layout.until <= checkpoint; };
  const auto seen = [&](const auto& leaf) { return leaf.second <= checkpoint; };
  if (std::erase_if(state_.earlier_layouts, passed) + std::erase_if(state_.recent_leaves, seen) ==
      0)
    return;
  dirty_ = true;
  if (channel_) route();
}

bool Replica::check_target() {
  if (!target_ || state_.altering_from) return true;
  if (context_.services.destination.open(state_.spec, state_.target_id)) {
    inspection_due_ = true;
    joined_.clear();
    return true;
  }
  log::warn("{}: {} has vanished from the destination", label(), state_.spec.name.text());
  context_.mending = true;
  invalidate("its destination table is gone");
  return false;
}

void Replica::advance(Turn& turn) {
  bool recovered = false;
  try {
    watch_channel(turn);
    if (turn.now >= backoff_.next() && !turn.destination_away) {
      step(turn);

      if (settled()) {
        recovered = failure_ || backoff_.failing();
        failure_.reset();
        backoff_.succeeded();
      }
    }
  } catch (const Error& error) {
    if (context_.source.broken()) throw;
    if (state_.stale) invalidate("");
    note_failure(error, turn);
  }
  answer_waiting_doubt(turn);
  show();
  if (recovered) log::info("{}: recovered", label());
}

void Replica::note_failure(const Error& error, Turn& turn) {
  const bool news = !failure_ || failure_->message != error.what();
  const bool same_kind = failure_ && failure_->fault == error.fault();
  failure_ =
      Trouble{error.fault(), error.what(), same_kind ? failure_->since : turn.now, Clock::now()};
  monitor_->with([](TableStatus& status) { ++status.retries; });
  backoff_.failed(Clock::now());
  turn.destination_away = error.fault() == Fault::kTransient;
  show();
  if (news) log::error("{}: {}; trying again", label(), error.what());
}

void Replica::watch_channel(Turn& turn) {
  if (!channel_) return;
  if (retire_at_ && (!context_.setup.streams() || has_stored(turn, *retire_at_))) {
    invalidate("");
    return;
  }
  const std::optional<Trouble> trouble = channel_->is_open() ? channel_->trouble() : failure_;
  if (!trouble || !holds_up_others(*trouble, turn)) {
    destination_answered_at_.reset();
    const bool new_refusal = trouble && trouble->fault == Fault::kRejected &&
                             turn.now - trouble->since < std::chrono::seconds(1);
    if (new_refusal && !turn.destination_away) check_target();
    return;
  }
  // The trouble is this table's own if it goes on after the destination has taken a write. In an
  // outage of the whole destination, giving up would gain nothing.
  if (destination_answered_at_ && trouble->latest > *destination_answered_at_) {
    failure_ = trouble;
    invalidate("its changes could not be written, and must not hold up the other tables'");
  } else if (!destination_answered_at_ && turn.now >= backoff_.next()) {
    dirty_ = true;
    context_.save();
    destination_answered_at_ = Clock::now();
  }
}

bool Replica::holds_up_others(const Trouble& trouble, const Turn& turn) const {
  const Writer& writer = context_.services.writer;
  const bool crowds = writer.buffered_bytes() >= writer.budget() * 3 / 4 &&
                      channel_->buffered_bytes >= writer.budget() / 16;
  const bool lasts = turn.now - trouble.since > context_.services.stream.max_table_hold;
  // A reload does not help a server that is overloaded, so another table must show that it is not.
  if (trouble.fault == Fault::kTransient) {
    return crowds && lasts && turn.last_stored > trouble.since;
  }
  return crowds || lasts;
}

void Replica::step(Turn& turn) {
  if (state_.stale) {
    if (!desired_ || !obstacle_.empty()) return;
    begin_load(turn);
  }
  if (state_.stale || !attach()) return;
  if (exposure_due() && !channel_->is_open()) expose();
  if (state_.spec.fresh && context_.streaming)
    upkeep_.trim_if_due(channel_, target_, state_, turn.now);
  if (!state_.load && !state_.unloaded_leaves.empty() && desired_) {
    state_.load = new_load(turn, state_.unloaded_leaves);
    state_.load->whole = false;
    state_.unloaded_leaves.clear();
    dirty_ = true;
    // A successor must know that rows of a polled leaf may be there already.
    if (state_.shape.has_polled_leaf()) context_.save();
  }
  if (state_.load && desired_) drive_load(turn);
  if (state_.stale || (state_.load && state_.load->whole)) return;
  if (state_.unexposed) expose();
  if (state_.unexposed) return;
  if (inspection_due_ && desired_) inspect(turn);
  if (!state_.stale) maintain(turn);
}

// What is left to do once readers have the whole table.
void Replica::maintain(Turn& turn) {
  join_views();
  const Lsn above_floor = state_.floor.commit_lsn() + (state_.floor.change == 0 ? 0 : 1);
  if (state_.unswept && has_stored(turn, above_floor) && upkeep_.sweep(target_, state_.floor)) {
    state_.unswept = std::exchange(sweep_outdated_, false);
    dirty_ = true;
  }
  if (!state_.load && context_.setup.streams()) {
    upkeep_.purge_if_due(target_, Version::at(state_.epoch, turn.checkpoint), turn.now);
  }
  if (polls() && !state_.load &&
      poll_.finds_change(turn, copy_request(*desired_, *target_, context_.services.stream),
                         state_.checksum)) {
    reload("rows have changed that the stream does not carry");
  }
}

// A polled leaf's changes come only with a load.
bool Replica::needs_older_rows() const {
  return context_.setup.source.mode != Mode::kStreamOnly || desired_->shape.has_polled_leaf();
}

bool Replica::polls() const {
  return desired_ && context_.setup.streams() && state_.loaded && state_.shape.has_polled_leaf();
}

void Replica::begin_load(Turn& turn) {
  const bool first = state_.target_id.empty();
  bool loads = !first || context_.streaming || needs_older_rows();
  // A channel that is closed holds changes back, so it cannot wait for a turn to load.
  if (loads && turn.load_slots == 0 && (!channel_ || channel_->is_open())) return;
  if (channel_ && !channel_->close()) return;
  if (!first) context_.save();

  TableSpec spec = desired_->spec;
  for (Column& column : spec.columns) column.backfill.reset();
  Destination& destination = context_.services.destination;
  const Lsn before = postgres::durable_position(context_.source);
  const Version early_floor = first && loads ? Version::at(state_.epoch, before) : Version{};
  const TargetPtr target = destination.create(spec, early_floor);
  // A fresh table that is to replace one with rows cannot be altered yet, and must not stay empty.
  loads = loads || (!spec.record_source && !destination.alter(spec, spec, target->id(), {}));
  const std::uint32_t epoch = state_.epoch;
  settle_epoch(*target, before);

  // In the same table, changes from the load's position on show at once. So must those before it.
  state_.continuous = channel_ && target->id() == state_.target_id && state_.epoch == epoch;
  if (!state_.continuous) {
    drop_channel();
    state_.earlier_layouts.clear();
  } else if (state_.shape.layout != desired_->shape.layout) {
    state_.earlier_layouts.push_back({state_.shape.layout.attributes, before});
  }
  state_.source_table = desired_->source_table;
  state_.spec = std::move(spec);
  state_.shape = desired_->shape;
  state_.recent_leaves.clear();
  state_.target_id = target->id();
  state_.stale = false;
  dirty_ = true;
  if (!channel_) make_channel();
  use_target(target);
  if (!loads) {
    state_.unexposed = true;
    route();
    return;
  }
  // The route comes first, so that no commit from the load's position on can have passed by.
  state_.load = LoadState{Version::at(state_.epoch, before)};
  route();
  std::vector<postgres::Oid> leaves;
  leaves.reserve(state_.shape.leaves.size());
  for (const auto& [oid, leaf] : state_.shape.leaves) leaves.push_back(oid);
  try {
    state_.load = new_load(turn, std::move(leaves));
  } catch (const Error&) {
    invalidate("");
    throw;
  }
  state_.load->reload = state_.unswept;
  // Then the view is right as it is, and the load's end needs no DDL.
  if (target->made_empty() && state_.load->version == early_floor) state_.floor = early_floor;
  route();
  log::info("{}: loading into {}", label(), state_.spec.name.text());
}

// A load must outrank all that is there, even rows from a server whose log had got further.
void Replica::settle_epoch(const Target& target, Lsn position) {
  Version newest = state_.floor;
  if (state_.versions_unknown && !target.made_empty()) {
    newest = std::max(newest, context_.services.destination.newest_version(target));
  }
  state_.epoch = std::max(state_.epoch, newest.epoch());
  if (newest > Version::at(state_.epoch, position)) ++state_.epoch;
  if (state_.epoch > Version::kLastEpoch) {
    fail(Fault::kConfig,
         "the source's log has gone back more than {} times; drop the destination table and run "
         "`walferry remove` to start afresh",
         Version::kLastEpoch);
  }
  state_.unswept = newest != Version{} || !state_.target_id.empty();
  state_.versions_unknown = false;
}

LoadState Replica::new_load(Turn& turn, std::vector<postgres::Oid> leaves) {
  // An earlier load, whose rows the new floor must hide, may have had this very position.
  const Lsn above = state_.unswept ? postgres::log_end(context_.source) : 0;
  const Lsn position = postgres::durable_position(context_.source, above);
  context_.link->has_read(position);
  turn.writers.reset();
  monitor_->with([](TableStatus& status) {
    ++status.loads;
    status.pages_done = status.pages_total = 0;
  });
  LoadState load;
  load.version = Version::at(state_.epoch, position);
  load.leaves = std::move(leaves);
  return load;
}

void Replica::drive_load(Turn& turn) {
  if (!load_) load_ = std::make_unique<LoadDriver>(context_, channel_);
  bool progressed = false;
  const LoadDriver::Step step = load_->advance(turn, *desired_, target_, *state_.load, progressed);
  dirty_ = dirty_ || progressed;
  if (progressed && step == LoadDriver::Step::kCopying) failure_.reset();
  if (step == LoadDriver::Step::kOutdated) reload("it changed while it was being loaded");
  if (step != LoadDriver::Step::kCopied) return;
  if (context_.setup.streams() && (state_.load->reload || context_.services.once)) {
    if (!copied_at_) copied_at_ = postgres::durable_position(context_.source);
    if (!has_stored(turn, *copied_at_)) return;
  }
  if (state_.load->whole) {
    log::info("{}: loaded {} rows in {:.1f} s", label(), load_->rows(),
              std::chrono::duration<double>(Clock::now() - load_->began()).count());
    state_.unexposed =
        state_.unexposed || state_.load->reload || state_.floor != state_.load->version;
    state_.floor = std::max(state_.floor, state_.load->version);
    state_.loaded = true;
    state_.continuous = false;
  }
  note_checksum();
  state_.load.reset();
  load_.reset();
  copied_at_.reset();
  resumes_load_ = false;
  dirty_ = true;
  route();
}

void Replica::note_checksum() {
  const LoadState& load = *state_.load;
  const bool read_polled = std::ranges::any_of(
      load.leaves, [&](postgres::Oid leaf) { return state_.shape.leaves.at(leaf).polled; });
  if (load.whole) state_.checksum = 0;
  if (!read_polled) return;
  const std::optional<postgres::Checksum> read = resumes_load_ ? std::nullopt : load_->checksum();
  state_.checksum =
      state_.checksum && read ? std::optional(*state_.checksum + *read) : std::nullopt;
  poll_.loaded(load_->busy(), load.whole && read);
}

// Finds the target after a restart, and carries out plain DDL. Returns whether there is a target.
bool Replica::attach() {
  if (target_ && !state_.altering_from) return true;
  if (!channel_->close()) return false;
  Destination& destination = context_.services.destination;
  const bool alters = state_.altering_from.has_value();
  if (alters) context_.save();
  ddl_unanswered_ = alters;
  TargetPtr target;
  std::string reason =
      alters ? "the destination cannot make this change in place" : "its destination table is gone";
  try {
    target = alters ? destination.alter(*state_.altering_from, state_.spec, state_.target_id,
                                        state_.floor)
                    : destination.open(state_.spec, state_.target_id);
  } catch (const Error& error) {
    if (error.fault() == Fault::kTransient || (error.fault() == Fault::kConfig && !alters)) throw;
    reason = error.what();
  }
  if (!target) {
    context_.mending = context_.mending || !alters;
    invalidate(reason);
    context_.link->monitor->bell.ring();
    return false;
  }
  if (alters) log::info("{}: changed {} to match", label(), state_.spec.name.text());
  // The destination may have only hidden the values of a column that is dropped or excluded.
  if (alters && loses_a_column(*state_.altering_from, state_.spec)) {
    sweep_outdated_ = std::exchange(state_.unswept, true);
  }
  state_.altering_from.reset();
  ddl_unanswered_ = false;
  inspection_due_ = !alters;
  dirty_ = dirty_ || alters;
  // An unanswered swap may yet give the target's name to the old table, so rows wait for `expose`.
  target_ = target;
  if (!exposure_due()) use_target(target);
  return true;
}

bool Replica::exposure_due() const {
  return state_.unexposed && !(state_.load && state_.load->whole);
}

void Replica::expose() {
  if (!channel_->close()) return;
  try {
    context_.save();
    use_target(context_.services.destination.expose(*target_, state_.floor));
  } catch (const Error& error) {
    // A swap may have half happened, so the table is looked for again before rows flow on.
    target_.reset();
    if (error.fault() != Fault::kTransient && attach() && !target_->half_exposed()) {
      use_target(target_);
    }
    throw;
  }
  state_.unexposed = false;
  dirty_ = true;
}

void Replica::join_views() {
  if (!desired_ || desired_->views == joined_) return;
  Destination& destination = context_.services.destination;
  const TargetPtr visible = state_.spec.has_child_column()
                                ? destination.open(visible_part(state_.spec), state_.target_id)
                                : target_;
  if (!visible) return;
  for (const ViewMembership& member : desired_->views) {
    destination.join_view(member.view, member.hash_key, member.record_source, *visible);
  }
  joined_ = desired_->views;
}

// A statement that came late, a crash or a person may have changed the table or its views. Altering
// it to the spec that it has puts right what can be, and tells if that is not all.
void Replica::inspect(Turn& turn) {
  // At a start every table is due, and neither the stream nor its checkpoints should wait for that.
  constexpr std::chrono::milliseconds kShareOfTurn{200};
  if ((context_.setup.streams() && !context_.streaming) || Clock::now() > turn.now + kShareOfTurn) {
    turn.again_soon = true;
    return;
  }
  Destination& destination = context_.services.destination;
  if (!destination.alter(state_.spec, state_.spec, state_.target_id, state_.floor)) {
    log::warn("{}: {} was changed in the destination", label(), state_.spec.name.text());
    context_.mending = true;
    invalidate("its destination table is not as walferry left it");
    turn.again_soon = true;
  }
  inspection_due_ = false;
}

// Whether this table's commits below `position` are stored. Hurries them once they are here.
bool Replica::has_stored(Turn& turn, Lsn position) {
  if (!context_.setup.streams()) return true;
  const AckTracker& acks = *context_.link->acks;
  const bool stored = acks.stored_for(channel_.get()) >= position;
  const bool hurry = !stored && acks.received().lsn >= position;
  if (channel_->hurry.exchange(hurry) != hurry) context_.services.writer.reconsider();
  turn.again_soon = turn.again_soon || (!stored && !channel_->trouble());
  return stored;
}

void Replica::make_channel() {
  auto room = context_.services.overlay_rooms.with([this](auto& rooms) {
    return rooms.try_emplace(state_.target_id, std::make_shared<OverlayRoom>()).first->second;
  });
  channel_ = std::make_shared<TableChannel>(context_.link, monitor_, state_, std::move(room));
  context_.link->monitor->channels.with([this](auto& channels) { channels.insert(channel_); });
}

void Replica::use_target(TargetPtr target) {
  target_ = std::move(target);
  joined_.clear();
  channel_->open(target_);
  context_.services.writer.reconsider();
}

void Replica::route() {
  const auto position = [this](Version version) {
    return version.epoch() == state_.epoch ? version.commit_lsn() : 0;
  };
  const bool loading = state_.load && state_.load->whole;
  const Lsn exact_from =
      position(loading ? std::max(state_.floor, state_.load->version) : state_.floor);
  channel_->loaded_at = exact_from;
  channel_->leaves = state_.shape.leaves.size();
  channel_->keeps_truncated_rows = !apply_truncate_;
  context_.routes.set(std::make_shared<const Route>(Route{
      channel_, state_.epoch, state_.continuous ? position(state_.floor) : exact_from, exact_from,
      state_.spec, state_.shape, state_.earlier_layouts, state_.recent_leaves, apply_truncate_}));
}

void Replica::drop_channel() {
  load_.reset();
  copied_at_.reset();
  destination_answered_at_.reset();
  inspection_due_ = sweep_outdated_ = false;
  target_.reset();
  if (!channel_) return;
  context_.routes.remove(*channel_);
  // Its trouble stays on the monitor until there is something newer to show.
  if (const std::optional<Trouble> trouble = channel_->trouble()) {
    monitor_->with([&](TableStatus& status) { show_failure(status, trouble->message); });
  }
  context_.link->monitor->channels.with([this](auto& channels) { channels.erase(channel_); });
  channel_->cancelled = true;
  channel_.reset();
  context_.services.writer.reconsider();
}

bool Replica::complete() const {
  return state_.stale ? !desired_ : !state_.load && !state_.unexposed;
}

bool Replica::settled() const {
  if (state_.stale) return !desired_;
  return desired_ && target_ && !state_.load && state_.unloaded_leaves.empty() &&
         !state_.altering_from && !state_.unexposed && !state_.unswept && !inspection_due_ &&
         desired_->views == joined_ && (!polls() || poll_.confirmed());
}

std::optional<Trouble> Replica::own_trouble() const {
  if (retire_at_ && !channel_) return std::nullopt;
  if (!retire_at_ && !obstacle_.empty()) return Trouble{Fault::kConfig, obstacle_, {}};
  return failure_;
}

std::optional<Trouble> Replica::trouble() const {
  const std::optional<Trouble> own = own_trouble();
  return own || !channel_ ? own : channel_->trouble();
}

void Replica::show() {
  TableState shown = context_.setup.streams() ? TableState::kStreaming : TableState::kLoaded;
  std::string error;
  if (const std::optional<Trouble> problem = own_trouble()) {
    shown = TableState::kFailing;
    error = problem->message;
  } else if (retire_at_) {
    shown = TableState::kDropped;
    error = obstacle_;
  } else if (state_.stale || (state_.load && !copying() && !(load_ && load_->copied()))) {
    shown = TableState::kWaiting;
  } else if (state_.load) {
    shown = state_.load->reload ? TableState::kReloading : TableState::kLoading;
  }
  monitor_->with([&](TableStatus& status) {
    status.state = shown;
    status.error = error;
  });
}

}  // namespace walferry
