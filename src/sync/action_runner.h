#pragma once

#include <memory>
#include <vector>

#include "status/source_monitor.h"
#include "sync/action.h"
#include "sync/source_control.h"

namespace walferry {

// Carries out the tables' actions on the executor's lanes, and rings the monitor's bell after each.
class ActionRunner : public std::enable_shared_from_this<ActionRunner> {
 public:
  ActionRunner(LoadTools tools, std::shared_ptr<SourceControl> source,
               std::shared_ptr<SourceMonitor> monitor)
      : tools_(std::move(tools)), source_(std::move(source)), monitor_(std::move(monitor)) {}

  // Does not wait. All the Open actions share one request.
  void start(std::vector<Job> jobs);

 private:
  void open(std::vector<Job>& jobs) const;
  void run(Job& job, Executor::Lane lane) const;

  const LoadTools tools_;
  const std::shared_ptr<SourceControl> source_;
  const std::shared_ptr<SourceMonitor> monitor_;
};

}  // namespace walferry
