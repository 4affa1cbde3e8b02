#pragma once

#include "check/preflight.h"
#include "status/status.h"

namespace walferry {

// At a start, a source that has run before is given time to come back. New settings must not take
// the place of working ones on such hope: this throws kConfig unless they can flow now.
void require_fit_to_replace(const Survey& next, const SourceSetup& running,
                            const SourceStatus& status);

}  // namespace walferry
