#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "config/config.h"
#include "destination/destination.h"
#include "plan/selection.h"
#include "postgres/catalog/catalog.h"
#include "postgres/catalog/server.h"
#include "state/record.h"

// Looks at every source and at the destination, and changes nothing.
namespace walferry {

struct Finding {
  enum class Severity : std::uint8_t {
    kNotice,
    // Something will not flow until it is mended, but a source that has run before must not be
    // kept from starting again by what happened to it since.
    kProblem,
    kFatal,
  };

  Severity severity = Severity::kNotice;
  Fault fault = Fault::kConfig;
  // Empty for one that concerns several.
  std::string source;
  std::string text;
  // Whether the running pipeline says it too.
  bool repeated = false;

  [[nodiscard]] bool is_problem() const { return severity != Severity::kNotice; }
};

struct Survey {
  SourceSetup setup;
  SourceRecord record;
  // None if the source did not answer; the catalog and the selection are then empty.
  std::optional<postgres::ServerInfo> server;
  postgres::Catalog catalog;
  Selection selection;
  std::vector<Finding> findings;
  // It cannot flow until a person acts.
  bool failed = false;
  // What `run` would issue in the destination.
  std::vector<std::string> statements;
  // Only at a start.
  postgres::ConnectionPair connections;

  [[nodiscard]] bool has_run() const { return record.checkpoint || !record.tables.empty(); }
};

struct Preflight {
  std::vector<Survey> sources;
  // Those of all the sources too.
  std::vector<Finding> findings;
};

enum class Occasion : std::uint8_t {
  // Also connects to the destination, and keeps the sources' connections for their sessions.
  kStart,
  kChange,
  // Also looks at the tables that are loaded, as if each had to be loaded again.
  kCheck,
};

// With no destination, only the sources are looked at, as if they had never run. What it throws
// is about the destination.
[[nodiscard]] Preflight preflight(const Config& config, Destination* destination,
                                  Occasion occasion);

// Logs the lesser findings, and throws the fatal ones as one Error.
void require_fit(const Preflight& result);

}  // namespace walferry
