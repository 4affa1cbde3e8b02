// How a table takes news from the catalog, the stream and its channel.

#include "base/each_of.h"
#include "base/log.h"
#include "config/naming.h"
#include "model/typing.h"
#include "plan/kept_rows.h"
#include "plan/schema_diff.h"
#include "sync/table/table_sync.h"

namespace walferry {
namespace {

// For a table that is gone by the first look, and whose last changes are still to come.
Keeps keeps_by_settings(const SourceConfig& source, const TableRecord& record) {
  if (record.spec.history != 0 || record.spec.keyless()) return {};
  return keeps_by(table_settings(source, record.source_table));
}

}  // namespace

TableSync::TableSync(Context& context, TableRecord record)
    : context_(context),
      record_(std::move(record)),
      // Storing it again in this term outranks what an earlier process may yet write.
      revision_(record_.target_id.empty() ? 0 : 1),
      monitor_(context.link->monitor->table({key_of(record_.spec), record_.source_table})),
      keeps_(keeps_by_settings(context.setup.source, record_)),
      watch_(context, record_) {
  if (record_.altering_from && !record_.altering_to) record_.altering_to = record_.spec;
  if (record_.load) load_.emplace(context_, true);
  // An earlier release may have left it stale.
  if (record_.stale && record_.loaded && record_.kept.earlier.empty() && keeps_.any()) {
    record_.kept.earlier = {{record_.target_id, record_.shape.oid, {record_.spec}}};
  }
  if (record_.stale && !record_.continuous) return;
  channel_.emplace(context_, monitor_, record_);
  if (record_.load) channel_->unsettle(record_.load->version.commit_lsn());
  route();
}

void TableSync::want(std::shared_ptr<const DesiredTable> desired, Lsn position,
                     const std::string& obstacle) {
  desired_ = std::move(desired);
  desired_at_ = position;
  keeps_ = keeps_of(record_, *desired_);
  obstacle_ = obstacle;
  retire_at_.reset();
  pruned_ = false;
  monitor_ = context_.link->monitor->table({key_of(desired_->spec), desired_->source_table});
  monitor_->with([this](TableStatus& status) {
    status.union_views = each_of(desired_->views, [](const auto& view) { return view.view; });
  });
  if (!channel_) return;
  channel_->get()->monitor.exchange(monitor_);
  record_.stale ? follow_desired_while_stale() : follow_desired();
}

void TableSync::follow_desired() {
  std::optional<std::string> reason = reason_to_reload(record_, *desired_);
  if (!reason && !record_.loaded && !record_.load && needs_older_rows()) {
    reason = "its older rows were never loaded";
  } else if (!reason && record_.load && !context_.setup.streams() &&
             record_.shape != desired_->shape) {
    reason = "it changed while it was being loaded";
  }
  if (reason) {
    reload(*reason, desired_at_);
    return;
  }
  const bool was_altering = record_.altering_from.has_value();
  const std::size_t lost = record_.lost.size();
  if (take_up(record_, *desired_, desired_at_)) ++revision_;
  if (!record_.unloaded_leaves.empty()) channel_->unsettle(desired_at_);
  // A former child may still be written to, so a load's position must be from after its route.
  if (record_.spec.has_child_column() && record_.lost.size() > lost) ticket_.reset();
  if (record_.altering_from && !was_altering) {
    // Rows in the new shape must wait for the DDL, and that should not wait for an earlier failure.
    channel_->close();
    backoff_.succeeded();
  }
  route();
}

// The route changes at once, so that the stream never waits for the destination.
void TableSync::follow_desired_while_stale() {
  if (!published() || !takes_older_changes(record_, *desired_)) {
    invalidate("");
    return;
  }
  if (needs_ddl(record_, *desired_)) channel_->close();
  if (take_up(record_, *desired_, desired_at_)) ++revision_;
  route();
}

void TableSync::retire(const std::string& reason, Lsn position) {
  if (retire_at_) return;
  if (!record_.stale) {
    log::warn("{}: {}; {} keeps its rows", label(), reason, record_.spec.name.text());
  }
  desired_.reset();
  obstacle_ = reason;
  retire_at_ = position;
  failure_.reset();
  if (record_.stale || record_.load || position == 0) invalidate("");
}

void TableSync::refuse(const std::string& reason) {
  desired_.reset();
  retire_at_.reset();
  obstacle_ = reason;
  invalidate("");
}

void TableSync::reload(const std::string& reason, Lsn position) {
  if (!channel_) return;
  resynced_shape_.reset();
  lenient_below_ = std::max(lenient_below_, position);
  if (!record_.stale) {
    const bool has_every_change = !record_.loads_whole() || record_.continuous;
    // Readers gain nothing from changes that wait for DDL, unless no load can make up for them.
    const bool dispensable = record_.altering_from && !keeps_.any() && !has_history();
    if (!has_every_change || dispensable || !desired_ || !context_.setup.streams() || fails()) {
      invalidate(reason);
      return;
    }
    go_stale(reason);
    record_.continuous = true;
  }
  if (desired_) follow_desired_while_stale();
}

void TableSync::resync() {
  routine_reload_ = false;
  const bool was_followed = is_followed();
  reload("that was asked for");
  if (was_followed) resynced_shape_ = record_.shape;
  watch_.forgive();
}

void TableSync::retype() {
  if (!awaits_retyping(record_.spec)) return;
  invalidate("it is to get native types");
  // Even with no channel, it may be making a table in the old typing.
  go_stale("");
  record_.spec.native_types = true;
  watch_.forgive();
}

void TableSync::mismatch(const SchemaMismatch& mismatch) {
  const Lsn above = mismatch.commit.lsn + 1;
  if (record_.stale || record_.spec.keyless() || mismatch.reason != kStrayRow ||
      reloads_to_check_keys(record_.spec, keeps_)) {
    reload(mismatch.reason, above);
    return;
  }
  // A region with no bounds.
  record_.lost.emplace_back();
  ++revision_;
  lenient_below_ = std::max(desired_at_, above);
  route();
}

void TableSync::invalidate(const std::string& reason) {
  if (!channel_) return;
  go_stale(record_.stale ? "" : reason);
  channel_.reset();
  target_.reset();
  hold_policy_ = {};
  gc_ = {};
}

void TableSync::go_stale(const std::string& reason) {
  if (desired_ && !reason.empty()) {
    log::write(level_for_loads(), fmt::format("{}: reloading, because {}", label(), reason));
  }
  if (load_ && !context_.can_resume(record_)) {
    watch_.charge_for_spoiled_load(load_->busy(), load_->rows());
  }
  record_.go_stale();
  ++revision_;
  // An action that has started runs on, and the next one waits for it.
  planned_.reset();
  sealer_.interrupt();
  history_failing_ = false;
  load_.reset();
  ticket_.reset();
  starting_since_.reset();
  unpositioned_.reset();
  inspection_due_ = exposure_refused_ = false;
  arriving_ = TableState::kWaiting;
  monitor_->with(
      [](TableStatus& status) { status.pages_done = status.pages_total = status.load_rows = 0; });
}

void TableSync::truncate(Version version, Moment time) {
  if (has_history()) {
    if (sealer_.add_ending({version, time})) ++revision_;
    return;
  }
  std::vector<Version>& pending = record_.truncations;
  if (version <= (pending.empty() ? record_.floor : pending.back())) return;
  log::info("{}: truncated", label());
  // The oldest stays, so that the floor rises however quickly more follow.
  if (pending.size() == 2) pending.pop_back();
  pending.push_back(version);
  ++revision_;
  route();
}

void TableSync::raise_floor(Version floor) {
  if (floor <= record_.floor) return;
  if (!record_.unexposed) record_.exposed_floor = record_.floor;
  record_.floor = floor;
  record_.unexposed = true;
  gc_.sweep_again();
}

void TableSync::forget_layouts(Lsn checkpoint) {
  const auto passed = [&](const Layout& layout) { return layout.until <= checkpoint; };
  const auto seen = [&](const auto& leaf) { return leaf.second <= checkpoint; };
  // The cut of a load that is under way also says that its changes may flow.
  const auto done = [&](const Cut& cut) {
    return !record_.load && cut.snapshot.until <= checkpoint;
  };
  const auto forgotten = std::erase_if(record_.earlier_layouts, passed) +
                         std::erase_if(record_.recent_leaves, seen) +
                         std::erase_if(record_.cuts, done);
  if (forgotten == 0) return;
  ++revision_;
  if (channel_) route();
}

void TableSync::route() {
  channel_->route(record_, lenient_below_, keeps_);
}

void TableSync::watch_channel(Tick& tick) {
  // Readers keep the old rows until they can have all that the truncating transaction put in.
  std::vector<Version>& pending = record_.truncations;
  while (!pending.empty() && channel_->has_stored(tick, pending.front().commit_lsn() + 1)) {
    raise_floor(pending.front());
    pending.erase(pending.begin());
    record_.unswept = true;
    ++revision_;
    route();
  }
  const bool shown =
      !record_.unexposed && (!has_history() || !retire_at_ || phase() == Phase::kLoading ||
                             sealer_.has_reached({*retire_at_}));
  if (retire_at_ && channel_->has_stored(tick, *retire_at_) && (shown || failure_)) {
    invalidate("");
  } else {
    hold(tick);
  }
}

void TableSync::hold(Tick& tick) {
  TableChannel& channel = *channel_->get();
  const std::optional<Clock::time_point> closed_since = channel_->closed_since();
  HoldPolicy::Facts facts{tick.now, closed_since.value_or(Clock::time_point{}),
                          closed_since ? failure_ : channel.trouble(), tick.last_stored};
  if ((!closed_since && !facts.trouble) || channel.buffered_bytes == 0) {
    hold_policy_ = {};
    channel.overflows = false;
    return;
  }
  if (facts.trouble) facts.since = std::max(facts.since, facts.trouble->since);
  // A table that was dropped in the destination shows itself by refusing rows.
  if (!closed_since && facts.trouble->fault == Fault::kRejected && tick.now >= next_recheck_) {
    next_recheck_ = tick.now + std::chrono::seconds(5);
    recheck();
  }
  const Clock::duration held = tick.now - facts.since;
  const std::size_t budget = context_.writer.budget();
  // That happens only where the disk takes no more.
  const bool fills_buffer = held > std::chrono::seconds(5) && channel.buffered_bytes > budget / 2 &&
                            context_.writer.buffered_bytes() >= budget;
  const std::uint64_t held_wal = context_.link->acks->received().lsn - channel_->stored_below();
  const auto& longest = context_.stream.max_table_hold;
  facts.past_limit = held_wal > context_.stream.max_held_wal || (longest && held > *longest);
  facts.does_harm = held_wal > tick.most_held_wal || fills_buffer;
  facts.probed = saved_revision_ >= probe_revision_;

  const HoldPolicy::Verdict verdict = hold_policy_.judge(facts);
  channel.overflows = verdict == HoldPolicy::Verdict::kOverflow;
  if (verdict == HoldPolicy::Verdict::kProbe) {
    probe_revision_ = ++revision_;
  } else if (verdict == HoldPolicy::Verdict::kGiveUp) {
    failure_ = facts.trouble;
    invalidate("its changes could not be written, and must not hold up the other tables'");
  }
}

void TableSync::note_insert_sum() {
  if (record_.shape.method != Method::kInserts || !channel_) return;
  const InsertSum::State now = channel_->get()->insert_sum.state();
  if (record_.checksum == now.sum && record_.summed_up_to == now.up_to) return;
  record_.checksum = now.sum;
  record_.summed_up_to = now.up_to;
  ++revision_;
}

TableRecord TableSync::begin_save() {
  saving_revision_ = revision_;
  TableRecord stored = record_;
  // A load that has no position yet cannot be resumed, nor can one whose snapshot is gone.
  if (unpositioned_ || (record_.load && record_.spec.keyless())) {
    stored.go_stale();
    stored.continuous = record_.continuous;
  }
  return stored;
}

bool TableSync::complete() const {
  return record_.stale ? !desired_ : !record_.load && !record_.unexposed;
}

bool TableSync::settled() const {
  if (record_.stale) return !desired_;
  return desired_ && phase() == Phase::kStreaming && !planned_ && record_.truncations.empty() &&
         !record_.unswept && record_.kept.stashes.empty() && !inspection_due_ &&
         !(unwatched_ && wait_goal_) && desired_->views == joined_ &&
         (!watches() || watch_.settled()) &&
         (!has_history() || (sealer_.is_announced() && !history_failing_));
}

std::optional<Trouble> TableSync::own_trouble() const {
  if (retire_at_ && !channel_) return std::nullopt;
  if (!retire_at_ && !obstacle_.empty())
    return Trouble{Fault::kConfig, obstacle_, {}, Clock::now()};
  return failure_ ? failure_ : unannounced_;
}

std::optional<Trouble> TableSync::trouble() const {
  const std::optional<Trouble> own = own_trouble();
  return own || !channel_ ? own : channel_->get()->trouble();
}

std::string TableSync::label() const {
  return label_of(context_.link->source, monitor_->get());
}

}  // namespace walferry
