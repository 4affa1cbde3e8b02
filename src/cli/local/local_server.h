#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>

#include "cli/local/data_folder.h"
#include "config/config.h"

namespace walferry::cli {

// `walferry local-clickhouse` as a child process. The kernel ends it along with the thread that
// started it, so only the main thread may use this.
class LocalServer {
 public:
  // Returns once it serves.
  explicit LocalServer(const Config& config);
  LocalServer(const LocalServer&) = delete;
  LocalServer& operator=(const LocalServer&) = delete;
  ~LocalServer();

  [[nodiscard]] ServerAddress address() const {
    return {fmt::format("http://127.0.0.1:{}", settings_.http_port)};
  }
  // Starts it again if it has died. Does not wait.
  void keep_alive();

 private:
  void spawn(int output);
  [[nodiscard]] bool start_and_wait();

  LocalConfig settings_;
  log::Format log_format_;
  std::string program_;
  std::optional<pid_t> child_;
  std::chrono::steady_clock::time_point spawned_at_;
};

}  // namespace walferry::cli
