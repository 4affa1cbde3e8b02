#include "cli/destination_handle.h"

#include <cstdlib>

#include "cli/local/data_folder.h"
#include "clickhouse/destination.h"
#include "config/url.h"
#ifdef WALFERRY_BIGQUERY
#include "bigquery/destination.h"
#endif

namespace walferry::cli {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<Destination> make_destination(const DestinationConfig& config) {
  if (destination_kind(config.url) != DestinationKind::kBigQuery) {
    return clickhouse::make_destination(config);
  }
#ifdef WALFERRY_BIGQUERY
  return bigquery::make_destination(config);
#else
  fail(Fault::kConfig,
       "the destination is BigQuery, and this walferry was built without it; build it with "
       "-DWALFERRY_BIGQUERY=ON");
#endif
}

fs::path make_temporary_folder() {
  std::error_code ignored;
  std::string path = fs::temp_directory_path(ignored) / "walferry-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    fail(Fault::kTransient, "cannot make {}: {}; set TMPDIR", path, last_system_error());
  }
  return path;
}

}  // namespace

DestinationHandle::DestinationHandle(const Config& config, IfInUse if_in_use) {
  DestinationConfig settings = config.destination;
  if (settings.url.empty()) {
    std::optional<ServerAddress> local;
    if (if_in_use == IfInUse::kShare) local = announced_server(config.local.data);
    if (!local) local = server_.emplace(config).address();
    settings.url = url_with_login(*local, config.local.data);
  }
  destination_ = make_destination(settings);
}

DestinationIfUp::DestinationIfUp(Config config) {
  const bool local = config.destination.url.empty();
  if (local) address_ = "the local ClickHouse in " + config.local.data;
  try {
    if (std::error_code ignored; local && !fs::exists(config.local.data, ignored)) {
      config.local.data = temporary_ = make_temporary_folder();
    }
    Destination& made = handle_.emplace(config, DestinationHandle::IfInUse::kShare).destination();
    if (!local) address_ = made.describe();
    made.connect();
  } catch (const Error& error) {
    error_ = error;
  }
}

DestinationIfUp::~DestinationIfUp() {
  handle_.reset();
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove_all(temporary_, ignored);
}

}  // namespace walferry::cli
