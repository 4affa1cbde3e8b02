#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "base/error.h"
#include "cli/local/local_server.h"
#include "config/config.h"
#include "destination/destination.h"

namespace walferry::cli {

// The destination that a configuration names, not yet connected. With no URL that is the local
// ClickHouse, which then runs for as long as this lives. Make it on the main thread.
class DestinationHandle {
 public:
  // What to do if another walferry is serving the data folder.
  enum class IfInUse : std::uint8_t { kRefuse, kShare };

  DestinationHandle(const Config& config, IfInUse if_in_use);

  [[nodiscard]] Destination& destination() { return *destination_; }
  // Null unless this started one.
  [[nodiscard]] LocalServer* local_server() { return server_ ? &*server_ : nullptr; }

 private:
  std::optional<LocalServer> server_;
  std::unique_ptr<Destination> destination_;
};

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
  [[nodiscard]] Destination& require() {
    return error_ ? throw Error(*error_) : handle_->destination();
  }
  [[nodiscard]] std::string error() const { return error_ ? error_->what() : ""; }
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  std::filesystem::path temporary_;
  std::optional<DestinationHandle> handle_;
  std::string address_;
  std::optional<Error> error_;
};

}  // namespace walferry::cli
