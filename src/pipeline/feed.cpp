#include "pipeline/feed.h"

#include <fmt/format.h>

#include "base/log.h"
#include "pipeline/escapes.h"

namespace walferry {

void Link::has_read(Lsn position) {
  Lsn known = read_horizon;
  while (known < position && !read_horizon.compare_exchange_weak(known, position)) {
  }
}

Feed::Pass::~Pass() {
  const std::lock_guard lock(feed_->mutex_);
  if (--feed_->inside_ == 0 && !feed_->target_) feed_->link->board->bell.ring();
}

Feed::Feed(std::shared_ptr<Link> source_link, std::shared_ptr<TableBoard> table_board,
           const ReplicaState& state, std::shared_ptr<OverlayRoom> overlay_room)
    : link(std::move(source_link)),
      table(state.shape.oid),
      partitioned(state.shape.partitioned),
      target_id(state.target_id),
      overlay(std::move(overlay_room)),
      board(std::move(table_board)) {}

std::unique_ptr<Feed::Pass> Feed::enter(const std::shared_ptr<Feed>& feed) {
  const std::lock_guard lock(feed->mutex_);
  if (!feed->target_) return nullptr;
  ++feed->inside_;
  return std::make_unique<Pass>(feed, feed->target_);
}

bool Feed::close() {
  const std::lock_guard lock(mutex_);
  target_.reset();
  return inside_ == 0;
}

void Feed::open(TargetPtr target) {
  const std::lock_guard lock(mutex_);
  target_ = std::move(target);
}

bool Feed::is_open() const {
  const std::lock_guard lock(mutex_);
  return target_ != nullptr;
}

bool Feed::failed(const Error& error) {
  board.get()->with([](TableStatus& status) { ++status.retries; });
  const std::lock_guard lock(mutex_);
  const bool news = !trouble_ || trouble_->fault != error.fault();
  trouble_ =
      Trouble{error.fault(), error.what(), news ? Clock::now() : trouble_->since, Clock::now()};
  return news;
}

bool Feed::succeeded() {
  const std::lock_guard lock(mutex_);
  return std::exchange(trouble_, std::nullopt).has_value();
}

std::optional<Trouble> Feed::trouble() const {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

void Feed::stored(std::size_t rows, Delivery& delivery) const {
  std::vector<Alteration>& alterations = delivery.alterations;
  if (link->decodes_text) count_escapes(delivery.target->spec(), *delivery.rows, alterations);
  board.get()->with([&](TableStatus& status) {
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

std::string Feed::label() const {
  return board.get()->with(
      [&](const TableStatus& status) { return label_of(link->source, status); });
}

}  // namespace walferry
