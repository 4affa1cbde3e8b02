#include "pipeline/replacement.h"

#include <algorithm>

namespace walferry {

void require_fit_to_replace(const Survey& next, const SourceSetup& running,
                            const SourceStatus& status) {
  if (status.state == SourceState::kFailing || status.state == SourceState::kStopped) return;
  const std::string& name = running.source.name;
  const bool moves = next.setup.source.url != running.source.url;
  // At the URL that works, a refusal may be for the very connections that are about to be closed.
  if (next.failed ||
      (moves && std::ranges::count(next.findings, Fault::kTransient, &Finding::fault) != 0)) {
    std::string message;
    for (const Finding& finding : next.findings) {
      if (finding.severity == Finding::Severity::kNotice) continue;
      message += fmt::format("{}source {}: {}", message.empty() ? "" : "\n", name, finding.text);
    }
    throw Error(Fault::kConfig, message);
  }
  if (moves && next.setup.streams() && status.slot && status.slot->exists &&
      !next.server->slots.contains(running.slot())) {
    fail(Fault::kConfig,
         "source {}: the database at the new url does not have the replication slot {}; correct "
         "the url or, if it is meant, restart walferry and run `walferry resync --all`",
         name, running.slot());
  }
}

}  // namespace walferry
