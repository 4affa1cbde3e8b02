#include "cli/destination_handle.h"

#include "base/error.h"
#include "cli/local/data_folder.h"
#include "clickhouse/destination.h"
#include "config/url.h"
#ifdef WALFERRY_BIGQUERY
#include "bigquery/destination.h"
#endif

namespace walferry::cli {
namespace {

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

}  // namespace walferry::cli
