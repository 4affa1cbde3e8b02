#pragma once

#include <chrono>

#include "base/log.h"
#include "observe/control.h"
#include "observe/load_progress.h"
#include "observe/ticker.h"

namespace walferry::cli {

// Shows loads as a bar on a terminal, and as a log line now and then elsewhere.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(const observe::Control& control);

 private:
  struct FooterRemover {
    ~FooterRemover() { log::set_footer(""); }
  };

  void show(const PipelineStatus& status);

  observe::LoadProgress progress_;
  std::chrono::steady_clock::time_point next_line_;
  // In this order, the thread has ended before the bar is removed.
  FooterRemover remover_;
  observe::Ticker ticker_;
};

}  // namespace walferry::cli
