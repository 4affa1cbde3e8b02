#pragma once

#include <functional>
#include <memory>
#include <string>

#include "config/config.h"
#include "destination/destination.h"
#include "plan/selection.h"
#include "postgres/client/connection.h"
#include "state/record.h"
#include "status/status.h"

// Asking and telling a walferry that is not running, through what it left on both sides.
namespace walferry::admin {

[[nodiscard]] SourceRecord read_record(StateStorage& destination, const SourceSetup& setup);

// From the slots and the stored state. With no destination, only the slots are shown.
[[nodiscard]] PipelineStatus stored_status(const Config& config, StateStorage* destination);

// A connection with the lock that the source's active process would hold; null if one does.
// Throws kConfig if the slot's name is another source's.
[[nodiscard]] std::unique_ptr<postgres::Connection> lock_source(const Config& config,
                                                                const SourceSetup& setup);

// Changes what the next run is asked to do. Throws kTransient while the source is being replicated.
void change_requests(const Config& config, const SourceConfig& source, StateStorage& destination,
                     const std::function<void(Requests&)>& change);

}  // namespace walferry::admin
