#pragma once

#include <memory>
#include <optional>

#include "sync/tick.h"

namespace walferry {

// A table's channel, with the route that leads the stream into it. Its end drops all that waits.
class RoutedChannel {
 public:
  // It is closed, and gets no changes until `route`.
  RoutedChannel(Context& context, std::shared_ptr<TableMonitor> monitor, const TableRecord& record);
  ~RoutedChannel();
  RoutedChannel(const RoutedChannel&) = delete;
  RoutedChannel& operator=(const RoutedChannel&) = delete;

  // Below `lenient_below`, a change that does not fit a stale record is dropped, as a reload is
  // due. For any other record it is the route's `strays_below`.
  void route(const TableRecord& record, Lsn lenient_below, Keeps keeps);
  // These open and close TableChannel::unsettled. It is closed once all ranges have been read.
  void unsettle(Lsn from);
  void settle();

  void open(TargetPtr target);
  // Returns whether the last write has ended.
  bool close();
  [[nodiscard]] std::optional<Clock::time_point> closed_since() const { return closed_since_; }

  // Whether its commits below `position` are stored. If they are all here and not yet stored, the
  // next `hurry_if_awaited` has them written without regard to the flush policy.
  [[nodiscard]] bool has_stored(Tick& tick, Lsn position);
  void hurry_if_awaited();
  [[nodiscard]] Lsn stored_below() const { return context_.link->acks->stored_for(channel_.get()); }

  [[nodiscard]] const std::shared_ptr<TableChannel>& get() const { return channel_; }

 private:
  Context& context_;
  const std::shared_ptr<TableChannel> channel_;
  std::optional<Clock::time_point> closed_since_ = Clock::now();
  bool awaited_ = false;
};

}  // namespace walferry
