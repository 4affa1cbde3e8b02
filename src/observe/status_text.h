#pragma once

#include <string>

#include "status/status.h"

namespace walferry::observe {

// For a terminal: each source's lag and WAL, then the tables, then every error.
[[nodiscard]] std::string status_text(const PipelineStatus& status);

}  // namespace walferry::observe
