#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "cli/destination_handle.h"
#include "cli/running.h"
#include "config/load.h"

// For commands that go to the servers themselves, and not to a running walferry.
namespace walferry::cli {

// The sources of these names, or all for none. Throws kConfig for a name that is not there.
[[nodiscard]] std::vector<SourceConfig> choose_sources(const Config& config,
                                                       const std::vector<std::string>& names);

// Throws why nothing is running, if there is no configuration to go by either.
[[nodiscard]] Config load_config_instead(const ConfigFlags& flags, const NotRunning& absent);

// The destination if it answers. A local one that was never made is stood in for by an empty one
// in a temporary folder, so that looking leaves nothing behind.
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
