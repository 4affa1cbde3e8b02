#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "check/preflight.h"

// All that `check` finds. Nothing here changes either side.
namespace walferry::inspect {

struct SourcePlan {
  std::string name;
  std::size_t tables = 0;
  std::vector<std::string> statements;
};

struct Checkup {
  // Problems first.
  std::vector<Finding> findings;
  std::vector<SourcePlan> sources;
  std::vector<std::string> destination_statements;

  [[nodiscard]] std::size_t problems() const;
};

// With a null destination, `destination_error` says why there is none.
[[nodiscard]] Checkup check(const Config& config, Destination* destination,
                            std::string destination_error);

}  // namespace walferry::inspect
