#include "write/table_channel.h"

#include <fmt/format.h>

#include "base/log.h"
#include "write/escapes.h"

namespace walferry {

void SourceLink::has_read(Lsn position) {
  Lsn known = read_horizon;
  while (known < position && !read_horizon.compare_exchange_weak(known, position)) {
  }
}

TableChannel::Pass::~Pass() {
  const std::lock_guard lock(channel_->mutex_);
  if (--channel_->inside_ == 0 && !channel_->target_) channel_->link->monitor->bell.ring();
}

TableChannel::TableChannel(std::shared_ptr<SourceLink> source_link,
                           std::shared_ptr<TableMonitor> table_monitor, const TableRecord& state,
                           std::shared_ptr<OverlayRoom> overlay_room)
    : link(std::move(source_link)),
      table(state.shape.oid),
      partitioned(state.shape.partitioned),
      target_id(state.target_id),
      overlay(std::move(overlay_room)),
      monitor(std::move(table_monitor)) {}

std::unique_ptr<TableChannel::Pass> TableChannel::enter(
    const std::shared_ptr<TableChannel>& channel) {
  const std::lock_guard lock(channel->mutex_);
  if (!channel->target_) return nullptr;
  ++channel->inside_;
  return std::make_unique<Pass>(channel, channel->target_);
}

bool TableChannel::close() {
  const std::lock_guard lock(mutex_);
  target_.reset();
  return inside_ == 0;
}

void TableChannel::open(TargetPtr target) {
  const std::lock_guard lock(mutex_);
  target_ = std::move(target);
}

bool TableChannel::is_open() const {
  const std::lock_guard lock(mutex_);
  return target_ != nullptr;
}

void TableChannel::cancel() {
  const std::lock_guard lock(mutex_);
  cancelled = true;
  // Its trouble stays in the status until there is something newer to show.
  monitor.get()->with([](TableStatus& status) {
    if (!status.write_error.empty()) show_failure(status, std::exchange(status.write_error, {}));
  });
}

bool TableChannel::failed(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (cancelled) return false;
  monitor.get()->with([&](TableStatus& status) {
    ++status.retries;
    status.write_error = error.what();
  });
  const bool news = !trouble_ || trouble_->fault != error.fault();
  trouble_ = Trouble{error.fault(), error.what(), news ? Clock::now() : trouble_->since,
                     Clock::now(), error.is_final()};
  return news;
}

bool TableChannel::succeeded() {
  const std::lock_guard lock(mutex_);
  if (!cancelled) monitor.get()->with([](TableStatus& status) { status.write_error.clear(); });
  return std::exchange(trouble_, std::nullopt).has_value();
}

std::optional<Trouble> TableChannel::trouble() const {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

void TableChannel::stored(std::size_t rows, Delivery& delivery) const {
  std::vector<Alteration>& alterations = delivery.alterations;
  if (link->decodes_text) count_escapes(delivery.target->spec(), *delivery.rows, alterations);
  monitor.get()->with([&](TableStatus& status) {
    status.rows_pushed += rows;
    for (const Alteration& alteration : alterations) status.altered_values += alteration.count;
  });
  for (const Alteration& alteration : alterations) {
    log::warn("{}: column {}: {}, in {} {}: {}{}", label(), alteration.column, alteration.rule,
              alteration.count, alteration.count == 1 ? "row" : "rows",
              fmt::join(alteration.keys, ", "),
              alteration.count > alteration.keys.size() ? ", ..." : "");
  }
}

std::string TableChannel::label() const {
  return monitor.get()->with(
      [&](const TableStatus& status) { return label_of(link->source, status); });
}

}  // namespace walferry
