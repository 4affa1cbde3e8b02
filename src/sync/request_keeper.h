#pragma once

#include <utility>

#include "state/record.h"
#include "status/source_monitor.h"

namespace walferry {

// Takes an operator's requests from the monitor into a session's record. Those that are not stored
// when the session ends go back to the monitor, for the next.
class RequestKeeper {
 public:
  RequestKeeper(SourceMonitor& monitor, Requests& requests)
      : monitor_(monitor), requests_(requests), stored_(requests) {}
  ~RequestKeeper() {
    monitor_.requests.with([this](ControlRequest& later) { later.add_earlier(unstored_); });
  }
  RequestKeeper(const RequestKeeper&) = delete;
  RequestKeeper& operator=(const RequestKeeper&) = delete;

  Requests& take() {
    monitor_.requests.with([this](ControlRequest& waiting) {
      take_news(std::exchange(waiting, {}));
      monitor_.held.exchange(requests_);
    });
    return requests_;
  }
  // Whether what `take` gave is to be carried out now, and then taken out of it. Only what is
  // stored is, so that behind a destination that is away it stays in the queue, and can be taken
  // back.
  [[nodiscard]] bool claim() {
    return !dirty() && monitor_.requests.with([this](const ControlRequest& waiting) {
      if (waiting != ControlRequest{}) return false;
      monitor_.held.exchange({.paused = requests_.paused});
      return true;
    });
  }

  // A request that leads back to what was stored counts too, as a write that failed may yet land.
  [[nodiscard]] bool dirty() const { return requests_ != stored_ || unstored_ != ControlRequest{}; }
  const Requests& begin_save() {
    taken_during_save_ = false;
    return saving_ = requests_;
  }
  void saved() {
    stored_ = saving_;
    if (!taken_during_save_) unstored_ = {};
  }

 private:
  void take_news(ControlRequest news) {
    taken_during_save_ = taken_during_save_ || news != ControlRequest{};
    requests_.paused = news.pause.value_or(requests_.paused);
    for (const Order& order : news.withdrawn) set_reload(requests_, order, false);
    for (const Order& order : reloads_in(news)) set_reload(requests_, order, true);
    news.add_earlier(unstored_);
    unstored_ = std::move(news);
  }

  SourceMonitor& monitor_;
  Requests& requests_;
  Requests saving_;
  Requests stored_;
  ControlRequest unstored_;
  bool taken_during_save_ = false;
};

}  // namespace walferry
