#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "pipeline/selection.h"

namespace walferry::inspect {

// What walferry has made for one source, apart from the copies.
struct Removal {
  SourceSetup setup;
  bool slot = false;
  bool publication = false;
  bool progress = false;

  // For people, one thing each.
  [[nodiscard]] std::vector<std::string> items() const;
};

// A source with no URL is not asked, nor is a null destination. Both of these throw kTransient
// while the source is being replicated.
[[nodiscard]] Removal plan_removal(const Config& config, const SourceConfig& source,
                                   Destination* destination);
void remove(const Config& config, const Removal& removal, Destination* destination);

}  // namespace walferry::inspect
