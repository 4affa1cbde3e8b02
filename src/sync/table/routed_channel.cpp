#include "sync/table/routed_channel.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "load/carried_rows.h"

namespace walferry {
namespace {

constexpr Lsn kNoEnd = std::numeric_limits<Lsn>::max();

}  // namespace

RoutedChannel::RoutedChannel(Context& context, std::shared_ptr<TableMonitor> monitor,
                             const TableRecord& record)
    : context_(context),
      channel_(std::make_shared<TableChannel>(context.link, std::move(monitor), record,
                                              context.writer.overlay_room(record.target_id),
                                              context.setup.source.hash_secret)) {}

RoutedChannel::~RoutedChannel() {
  context_.routes.remove(*channel_);
  channel_->cancel();
  context_.writer.reconsider();
}

void RoutedChannel::route(const TableRecord& record, Lsn lenient_below, Keeps keeps) {
  const auto position = [&](Version version) {
    return version.epoch() == record.epoch ? version.commit_lsn() : 0;
  };
  const Lsn floor = std::max(position(record.floor), position(record.kept.loaded_at));
  const Lsn exact_from = std::max({floor, record.stale ? lenient_below : 0,
                                   record.loads_whole() ? position(record.load->version) : 0});
  // The commits that a history has sealed need not be stored again.
  const Lsn accept_from =
      std::max(record.continuous ? floor : exact_from, position({record.history.sealed, 0}));
  channel_->loaded_at =
      std::max(exact_from, record.truncations.empty() ? 0 : position(record.truncations.back()));
  channel_->cuts.exchange(record.cuts);
  channel_->leaves = record.shape.leaves.size();
  channel_->keeps_rows = keeps.any();
  channel_->carry_keys.exchange(keeps.any() && record.is_staged()
                                    ? std::bind_front(&CarriedRows::carry_keys, CarriedRows(record))
                                    : TableChannel::CarryKeys());
  context_.routes.set(std::make_shared<const Route>(
      Route{channel_, record.epoch, accept_from, exact_from, record.spec, record.shape,
            record.earlier_layouts, record.recent_leaves, keeps, lenient_below}));
}

void RoutedChannel::unsettle(Lsn from) {
  channel_->unsettled.with([&](TableChannel::Unsettled& span) {
    if (span.below != kNoEnd) span = {from, kNoEnd};
  });
}

void RoutedChannel::settle() {
  channel_->unsettled.with([&](TableChannel::Unsettled& span) {
    if (span.below == kNoEnd) span.below = context_.link->read_horizon;
  });
}

void RoutedChannel::open(TargetPtr target) {
  closed_since_.reset();
  channel_->open(std::move(target));
  context_.writer.reconsider();
}

bool RoutedChannel::close() {
  if (!closed_since_) closed_since_ = Clock::now();
  return channel_->close();
}

bool RoutedChannel::has_stored(Tick& tick, Lsn position) {
  if (!context_.setup.streams() || stored_below() >= position) return true;
  awaited_ = awaited_ || context_.link->acks->received().lsn >= position;
  if (!channel_->trouble()) tick.wake_soon();
  return false;
}

void RoutedChannel::hurry_if_awaited() {
  const bool hurry = std::exchange(awaited_, false);
  if (channel_->hurry.exchange(hurry) != hurry) context_.writer.reconsider();
}

}  // namespace walferry
