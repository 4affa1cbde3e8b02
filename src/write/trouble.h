#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "base/timing.h"

namespace walferry {

// A run of failures of one kind.
struct Trouble {
  Fault fault = Fault::kTransient;
  std::string message;
  Clock::time_point since;
  Clock::time_point latest;
  // See Error::is_final and Error::is_premature.
  bool is_final = false;
  bool premature = false;

  [[nodiscard]] bool is_like(const Error& error) const {
    return fault == error.fault() && premature == error.is_premature();
  }
  // Whether it is known not to be an outage, which would hold up every table alike.
  [[nodiscard]] bool is_its_own() const { return fault != Fault::kTransient || premature; }
};

[[nodiscard]] inline bool is_premature(const std::optional<Trouble>& trouble) {
  return trouble && trouble->premature;
}

// Nobody need act on a wait for the destination to catch up, so that is not logged as an error.
inline void log_retry(std::string_view label, const Error& error, std::string_view message) {
  if (error.is_premature()) {
    log::info("{}: {}; waiting", label, message);
  } else {
    log::error("{}: {}; trying again", label, message);
  }
}

}  // namespace walferry
