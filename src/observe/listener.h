#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "status/status.h"
#include "status/wait_progress.h"

namespace walferry::observe {

// What operators can see of a pipeline and ask of it: Pipeline's methods of these names.
struct Control {
  std::function<PipelineStatus()> status;
  std::function<void(const std::string& source, bool paused)> set_paused;
  std::function<void(const std::string& source, const std::optional<TableName>&, bool retype)>
      resync;
  std::function<Flushed(const std::string& source, const TableName&, Lsn position)> flush;
  std::function<void(const std::string& source, const Order&)> cancel;
  std::function<WaitProgress(const std::string& source, const std::string& ticket,
                             const std::vector<TablePattern>&)>
      await;
};

// Serves the page, the metrics, the probes and the API for as long as it lives.
class Listener {
 public:
  virtual ~Listener() = default;

  // With the port that it got.
  [[nodiscard]] virtual std::string address() const = 0;
};

// Port 0 takes a free one. Null if `listen` is off, or is the default and cannot be had. Throws
// kConfig if it cannot have another address.
[[nodiscard]] std::unique_ptr<Listener> open_listener(const Config& config, Control control);

struct PageFile {
  std::string_view name;
  std::string_view content;
};

// The folder web/ and the chart library, which the build compiles in.
[[nodiscard]] std::vector<PageFile> page_files();

}  // namespace walferry::observe
