#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "plan/selection.h"

namespace walferry::admin {

// What walferry has made for one source, apart from the copies.
struct Removal {
  SourceSetup setup;
  // Its server is said to be gone, and is left alone.
  bool progress_only = false;
  bool slot = false;
  bool publication = false;
  bool progress = false;

  // For people, one thing each.
  [[nodiscard]] std::vector<std::string> items() const;
};

// A null destination is not asked. Both of these throw kTransient while the source is being
// replicated.
[[nodiscard]] Removal plan_removal(const Config& config, const SourceConfig& source,
                                   StateStorage* destination, bool progress_only);
void remove(const Config& config, const Removal& removal, StateStorage* destination);

}  // namespace walferry::admin
