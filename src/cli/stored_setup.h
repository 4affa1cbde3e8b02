#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/error.h"
#include "cli/destination_handle.h"
#include "cli/running.h"
#include "config/load.h"

// For commands that go to the servers themselves, and not to a running walferry.
namespace walferry::cli {

// Throws why nothing is running, if there is no configuration to go by either.
[[nodiscard]] Config load_config_instead(const ConfigFlags& flags, const NotRunning& absent);

// The destination if it answers. Starting a local ClickHouse makes its data folder, and a command
// that only looks must leave nothing behind. So if there is none yet, it gets a temporary one.
class DestinationIfUp {
 public:
  explicit DestinationIfUp(Config config);
  DestinationIfUp(const DestinationIfUp&) = delete;
  DestinationIfUp& operator=(const DestinationIfUp&) = delete;
  ~DestinationIfUp();

  // Null if it did not answer; `error` then says why.
  [[nodiscard]] Destination* get() { return error_ ? nullptr : &handle_->destination(); }
  // Throws where `get` gives null.
  [[nodiscard]] Destination& require();
  [[nodiscard]] std::string error() const { return error_ ? error_->what() : ""; }
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  std::filesystem::path temporary_;
  std::optional<DestinationHandle> handle_;
  std::string address_;
  std::optional<Error> error_;
};

// Runs `work`, and puts the source's name before the message of an Error.
void for_source(const std::string& source, const std::function<void()>& work);

}  // namespace walferry::cli
