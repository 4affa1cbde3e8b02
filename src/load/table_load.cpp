#include "load/table_load.h"

#include <algorithm>
#include <utility>

namespace walferry {
namespace {

// In each leaf, on average.
constexpr std::uint64_t kManyRanges = 5;
// Each range has this many numbers for its rows.
constexpr int kRowBits = 36;
constexpr std::chrono::minutes kLongestOutage{1};

}  // namespace

std::uint64_t TableLoad::Range::pages() const {
  return std::min(extent.pages_per_range, extent.pages - (index * extent.pages_per_range));
}

TableLoad::TableLoad(std::shared_ptr<TableChannel> channel, TargetPtr target,
                     postgres::CopyRequest request, LoadState state, bool one_snapshot)
    : channel_(std::move(channel)),
      target_(std::move(target)),
      one_snapshot_(one_snapshot),
      commit_{.time = state.time},
      request_(std::move(request)),
      progress_{std::move(state)} {}

void TableLoad::start(const LoadTools& tools) {
  tools_.emplace(tools);
  submit(&TableLoad::prepare);
}

TableLoad::Progress TableLoad::progress() const {
  const std::lock_guard lock(mutex_);
  return progress_;
}

void TableLoad::submit(void (TableLoad::*step)()) {
  const std::lock_guard lock(mutex_);
  ++tasks_;
  tools_->executor->submit(Executor::Lane::kLoads,
                           [self = shared_from_this(), step] { self->run(step); }, {});
}

void TableLoad::run(void (TableLoad::*step)()) {
  const auto began = Clock::now();
  std::optional<Error> failure;
  try {
    if (!cancelled_) (this->*step)();
  } catch (const CalledOff&) {
    cancelled_ = true;
  } catch (const std::exception& error) {
    failure = as_error(error);
  }
  const std::lock_guard lock(mutex_);
  if (!progress_.failure) progress_.failure = failure;
  progress_.busy += Clock::now() - began;
  progress_.ended = --tasks_ == 0;
  if (progress_.ended) {
    progress_.complete = !cancelled_ && !progress_.failure && progress_.outdated.empty();
    snapshot_.reset();
    tools_->spare_batches.forget(this);
  }
  channel_->link->monitor->bell.ring();
}

void TableLoad::prepare() {
  if (one_snapshot_) {
    snapshot_ = tools_->source->export_snapshot(request_);
    const std::lock_guard lock(mutex_);
    progress_.reading = channel_->insert_sum.begin_reading(*snapshot_);
    channel_->link->monitor->bell.ring();
  }
  LoadState state = progress().state;
  std::vector<postgres::Extent>& extents = state.extents ? *state.extents : state.extents.emplace();
  for (const postgres::Oid leaf : state.leaves) {
    if (std::ranges::count(extents, leaf, &postgres::Extent::leaf) != 0) continue;
    // A leaf that is gone shows at the look that follows the copy.
    if (const auto extent = tools_->source->measure(request_, leaf)) extents.push_back(*extent);
  }

  std::size_t tasks = 0;
  {
    const std::lock_guard lock(mutex_);
    std::uint64_t number = 0;
    for (const postgres::Extent& extent : extents) {
      progress_.pages_total += extent.pages;
      for (std::uint64_t index = 0; index < extent.ranges(); ++index) {
        const Range range{number++, extent, index};
        if (state.done.contains(range.number)) {
          progress_.pages_done += range.pages();
        } else {
          left_.push_back(range);
        }
      }
    }
    bulk_ = number >= kManyRanges * extents.size();
    std::ranges::reverse(left_);
    progress_.state = std::move(state);
    tasks = std::min(left_.size(), tools_->threads);
    // Until a range shows that the table takes rows, other tables keep the other threads.
    if (tasks > 1 && tools_->destination.traits().lags_behind_ddl) {
      tasks_held_back_ = std::exchange(tasks, 1) - 1;
    }
  }
  for (; tasks > 0; --tasks) submit(&TableLoad::copy_next);
}

std::optional<TableLoad::Range> TableLoad::claim() {
  const std::lock_guard lock(mutex_);
  if (left_.empty() || progress_.failure || !progress_.outdated.empty()) return std::nullopt;
  Range range = left_.back();
  left_.pop_back();
  return range;
}

// One range a task, so that tables take turns on the threads.
void TableLoad::copy_next() {
  const std::optional<Range> range = claim();
  if (!range) return;
  LoadBatch batch = tools_->spare_batches.take(this, target_);
  if (channel_->link->decodes_text) batch.expect_escapes();
  const postgres::RangeSink sink{[&] { return batch.room(); },
                                 [&](Lsn read_at) {
                                   channel_->link->has_read(read_at);
                                   store(batch);
                                 },
                                 [&] { batch.clear(); }};
  postgres::CopyRequest request = request_;
  request.first_row = range->number << kRowBits;
  const auto checksum = tools_->source->copy_range(request, range->extent, range->index, sink);
  tools_->spare_batches.keep(this, std::move(batch));
  {
    const std::lock_guard lock(mutex_);
    if (!checksum) {
      progress_.outdated.insert(range->extent.leaf);
      return;
    }
    progress_.checksum += *checksum;
    progress_.state.done.add(range->number);
    progress_.pages_done += range->pages();
  }
  const std::size_t released = progress().rows > 0 ? tasks_held_back_.exchange(0) : 0;
  for (std::size_t tasks = released + 1; tasks > 0; --tasks) submit(&TableLoad::copy_next);
}

// An attempt with one snapshot cannot be resumed, so it outlasts a short outage of the destination,
// and waits for it to catch up with DDL.
void TableLoad::store(LoadBatch& batch) {
  bool told = false;
  for (auto deadline = Clock::now() + kLongestOutage;;) {
    try {
      return write(batch);
    } catch (const Error& error) {
      if (!one_snapshot_ || error.fault() != Fault::kTransient) throw;
      if (error.is_premature()) {
        if (!std::exchange(told, true)) log_retry(channel_->label(), error, error.what());
        deadline = Clock::now() + kLongestOutage;
      }
      if ((!told && progress().rows == 0) || Clock::now() >= deadline) throw;
    }
    tools_->executor->pause(std::chrono::seconds(1));
  }
}

void TableLoad::write(LoadBatch& batch) {
  const std::size_t rows = batch.rows();
  if (rows == 0) return;
  const std::unique_ptr<TableChannel::Pass> pass = tools_->enter(channel_);
  // Asked once inside, since DDL that the rows do not fit may have come first.
  if (!pass || cancelled_) throw CalledOff{};
  Delivery delivery = batch.delivery();
  delivery.bulk = bulk_;
  delivery.times = {&commit_, 1};
  write_rows(tools_->destination, {&delivery, 1}, tools_->health);
  channel_->stored(rows, delivery);
  batch.clear();
  channel_->monitor.get()->with([&](TableStatus& status) {
    status.rows_loaded += rows;
    ++status.batches;
  });
  const std::lock_guard lock(mutex_);
  progress_.rows += rows;
}

postgres::CopyRequest copy_request(const DesiredTable& desired, const Target& target,
                                   const StreamConfig& stream) {
  const TableSpec& spec = target.spec();
  postgres::CopyRequest request{.table = desired.shape.oid,
                                .spec = std::make_shared<TableSpec>(spec),
                                .filtered_by = desired.filtered_by,
                                .opaque = desired.opaque,
                                .max_row_size = stream.max_row_size,
                                .hashed = HashedColumns::of(spec, desired.secret)};
  for (std::size_t at = 0; at < spec.columns.size(); ++at) {
    const Column& column = spec.columns[at];
    if (is_hidden(column.id) && column.id != kChildColumn) continue;
    request.columns.push_back({column.type, target.takes_numbers(at), column.id});
  }
  for (const std::size_t place : spec.key) {
    if (!is_hidden(spec.columns[place].id)) request.key.push_back(spec.columns[place].id);
  }
  for (const auto& [oid, leaf] : desired.shape.leaves) {
    if (desired.shape.watches(leaf)) request.summed.insert(oid);
    if (leaf.polled && !request.key.empty()) request.with_equal_keys.insert(oid);
  }
  return request;
}

}  // namespace walferry
