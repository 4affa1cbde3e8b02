#include "load/table_load.h"

#include <algorithm>
#include <thread>

namespace walferry {
namespace {

// In each leaf, on average.
constexpr std::uint64_t kManyRanges = 5;

}  // namespace

std::uint64_t TableLoad::Range::pages() const {
  return std::min(extent.pages_per_range, extent.pages - (index * extent.pages_per_range));
}

TableLoad::TableLoad(Services& services, std::shared_ptr<TableChannel> channel, TargetPtr target,
                     postgres::CopyRequest request, LoadState state)
    : services_(services),
      channel_(std::move(channel)),
      target_(std::move(target)),
      request_(std::move(request)) {
  progress_.state = std::move(state);
}

std::shared_ptr<TableLoad> TableLoad::start(Services& services, std::shared_ptr<TableChannel> channel,
                                            TargetPtr target, postgres::CopyRequest request,
                                            LoadState state, bool one_snapshot) {
  auto load = std::make_shared<TableLoad>(services, std::move(channel), std::move(target),
                                          std::move(request), std::move(state));
  load->submit(one_snapshot ? &TableLoad::hold_snapshot : &TableLoad::prepare);
  return load;
}

TableLoad::Progress TableLoad::progress() const {
  const std::lock_guard lock(mutex_);
  return progress_;
}

void TableLoad::submit(void (TableLoad::*step)()) {
  {
    const std::lock_guard lock(mutex_);
    ++tasks_;
  }
  services_.loaders.submit(
      [self = shared_from_this(), step] {
        const auto began = Clock::now();
        std::optional<Error> failure;
        try {
          if (!self->cancelled_) ((*self).*step)();
        } catch (const Error& error) {
          failure = error;
        } catch (const std::exception& error) {
          failure = Error(Fault::kRejected, error.what());
        }
        const std::lock_guard lock(self->mutex_);
        if (!self->progress_.failure) self->progress_.failure = failure;
        self->progress_.busy += Clock::now() - began;
        self->progress_.ended = --self->tasks_ == 0;
        if (self->progress_.ended) {
          self->snapshot_holder_.reset();
          self->services_.spare_batches.forget(self.get());
        }
        self->channel_->link->monitor->bell.ring();
      },
      channel_->link->monitor.get());
}

void TableLoad::hold_snapshot() {
  snapshot_holder_ = std::make_unique<postgres::Connection>(channel_->link->pool.endpoint());
  request_.snapshot = postgres::export_snapshot(*snapshot_holder_);
  prepare();
}

void TableLoad::prepare() {
  LoadState state = progress().state;
  if (!state.extents) {
    std::vector<postgres::Extent>& extents = state.extents.emplace();
    channel_->link->pool.use([&](postgres::Connection& source) {
      for (const postgres::Oid leaf : state.leaves) {
        // A leaf that is gone shows in the catalog, which starts the load again.
        if (auto extent =
                postgres::measure(source, request_, leaf, services_.load.rows_per_range)) {
          extents.push_back(*extent);
        }
      }
    });
  }
  std::size_t tasks = 0;
  {
    const std::lock_guard lock(mutex_);
    std::uint64_t number = 0;
    for (const postgres::Extent& extent : *state.extents) {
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
    bulk_ = number >= kManyRanges * state.extents->size();
    std::ranges::reverse(left_);
    progress_.state = std::move(state);
    tasks = std::min(left_.size(), services_.loaders.size());
  }
  for (; tasks > 0; --tasks) submit(&TableLoad::copy_next);
}

std::optional<TableLoad::Range> TableLoad::claim() {
  const std::lock_guard lock(mutex_);
  if (left_.empty() || progress_.failure || progress_.outdated) return std::nullopt;
  const Range range = left_.back();
  left_.pop_back();
  return range;
}

// One range a task, so that tables take turns on the threads.
void TableLoad::copy_next() {
  const std::optional<Range> range = claim();
  if (!range) return;
  LoadBatch batch = services_.spare_batches.take(this, target_);
  std::optional<postgres::Checksum> checksum;
  channel_->link->pool.use([&](postgres::Connection& source) {
    if (source.charset() != nullptr) {
      channel_->link->decodes_text = true;
      batch.expect_escapes();
    }
    checksum =
        postgres::copy_range(source, request_, range->extent, range->index, services_.spool_space,
                             {[&] { return batch.room(); },
                              [&](Lsn read_at) {
                                channel_->link->has_read(read_at);
                                store(batch);
                              },
                              [&] { batch.clear(); }});
  });
  services_.spare_batches.keep(this, std::move(batch));
  {
    const std::lock_guard lock(mutex_);
    progress_.outdated = progress_.outdated || !checksum;
    if (!checksum) return;
    progress_.checksum += *checksum;
    progress_.state.done.add(range->number);
    progress_.pages_done += range->pages();
  }
  submit(&TableLoad::copy_next);
}

void TableLoad::store(LoadBatch& batch) {
  const std::size_t rows = batch.rows();
  if (rows == 0) return;
  std::unique_ptr<TableChannel::Pass> pass;
  while (true) {
    pass = TableChannel::enter(channel_);
    // Asked once inside, since the channel may by now lead to the table of a later load.
    if (cancelled_) fail(Fault::kTransient, "the load was called off");
    if (pass) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  Delivery delivery = batch.delivery(pass->target());
  delivery.bulk = bulk_;
  write_rows(services_.destination, {&delivery, 1}, services_.health);
  channel_->stored(rows, delivery);
  batch.clear();
  channel_->monitor.get()->with([&](TableStatus& status) {
    status.rows_loaded += rows;
    ++status.batches;
  });
  const std::lock_guard lock(mutex_);
  progress_.rows += rows;
}

}  // namespace walferry
