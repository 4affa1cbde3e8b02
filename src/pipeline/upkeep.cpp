#include "pipeline/upkeep.h"

#include <algorithm>

#include "base/log.h"

namespace walferry {
namespace {

using std::chrono::seconds;

bool pending(const std::future<void>& task) {
  return task.valid() && task.wait_for(seconds(0)) != std::future_status::ready;
}

std::future<void> start(Context& context, std::function<void()> work) {
  const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
  std::future<void> result = task->get_future();
  context.services.chores.submit([task, monitor = context.link->monitor] {
    (*task)();
    monitor->bell.ring();
  });
  return result;
}

}  // namespace

bool Upkeep::sweep(const TargetPtr& target, Version floor) {
  if (pending(sweep_)) return false;
  if (sweep_.valid()) {
    sweep_.get();
    if (sweeping_ == floor) return true;
  }
  sweeping_ = floor;
  sweep_ = start(context_, [&destination = context_.services.destination, target, floor] {
    destination.sweep(*target, floor);
  });
  return false;
}

void Upkeep::trim_if_due(const std::shared_ptr<TableChannel>& channel, const TargetPtr& target,
                         const TableRecord& state, Clock::time_point now) {
  if (now < next_trim_ || channel->overlay.empty() || pending(trim_)) return;
  next_trim_ = now + std::chrono::milliseconds(500);
  const Version below = Version::at(state.epoch, context_.link->acks->stored_for(channel.get()));
  if (!channel->overlay.has_rows_below(below)) return;
  // A reload has dropped older changes unwritten. Readers need them until the floor has risen.
  Version from = state.unexposed ? state.floor : Version{};
  if (state.load && state.load->whole) from = state.load->version;
  trim_ = start(context_, [&destination = context_.services.destination, weak = std::weak_ptr(channel),
                           target, from, below] {
    try {
      destination.trim(*target, from, below);
      if (const std::shared_ptr<TableChannel> alive = weak.lock()) alive->overlay.trimmed(below);
    } catch (const Error& error) {
      log::debug("cannot trim the overlay of {}: {}", target->spec().name.text(), error.what());
    }
  });
}

void Upkeep::purge_if_due(const TargetPtr& target, Version horizon, Clock::time_point now) {
  const std::optional<seconds> age = context_.setup.destination.purge_deleted_rows;
  if (!age || pending(purge_)) return;
  const bool first = !purge_.valid();
  if (!first && now - last_purge_ < std::clamp(*age / 2, seconds(1), seconds(3600))) return;
  last_purge_ = now;
  purge_ = start(context_, [&destination = context_.services.destination, target, horizon, age] {
    try {
      destination.purge(*target, horizon, *age);
    } catch (const Error& error) {
      log::warn("cannot purge the delete markers of {}: {}", target->spec().name.text(),
                error.what());
    }
  });
}

}  // namespace walferry
