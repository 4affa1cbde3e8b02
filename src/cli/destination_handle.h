#pragma once

#include <cstdint>
#include <memory>
#include <optional>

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

}  // namespace walferry::cli
