#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/timing.h"
#include "cli/destination_handle.h"
#include "cli/running.h"
#include "pipeline/wait_relay.h"

namespace walferry::cli {

// The way from `walferry wait` to the active walferry: its listener, or else the two servers (see
// WaitRelay). Either may come and go.
class WaitLine {
 public:
  // No single request takes much longer than `timeout`.
  WaitLine(ConfigFlags flags, std::chrono::milliseconds timeout)
      : flags_(std::move(flags)), timeout_(timeout) {}

  // Those of them that are named, or all. Empty while nothing tells.
  [[nodiscard]] std::vector<std::string> sources(const std::vector<std::string>& names);
  // None if no walferry has answered. Throws kConfig if none ever could.
  [[nodiscard]] std::optional<WaitProgress> ask(const observe::WaitRequest& request);
  // Why the last question had no answer.
  [[nodiscard]] std::string silence() const;
  // By the stored progress. Empty if that cannot be read.
  [[nodiscard]] std::vector<WaitProgress::Table> stored_tables(const std::string& source);

 private:
  void find_listener();
  void lose_listener(const Error& error);
  [[nodiscard]] std::optional<WaitProgress> ask_servers(const std::string& source);
  // Null if there is none to go by.
  [[nodiscard]] const Config* config();
  [[nodiscard]] SourceSetup setup_of(const std::string& source) const {
    return SourceSetup::of(*config_, choose_sources(config_->sources, {source}).front());
  }

  const ConfigFlags flags_;
  const std::chrono::milliseconds timeout_;
  std::optional<Running> running_;
  Clock::time_point next_search_;
  std::string listener_trouble_;

  bool has_read_config_ = false;
  std::optional<Config> config_;
  std::optional<DestinationHandle> destination_;
  std::map<std::string, RelayedWait> relayed_;
  std::string servers_trouble_;
};

}  // namespace walferry::cli
