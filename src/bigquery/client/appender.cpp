#include "bigquery/client/appender.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "base/error.h"

namespace walferry::bigquery {
namespace {

using Answer = AppendOutcome::Status;

// A new table can be refused as if access were missing.
constexpr std::chrono::seconds kDenialLimit{30};
constexpr std::chrono::seconds kQuotaPause{2};

std::string failure_text(const Shipment& shipment, const AppendOutcome& outcome) {
  return fmt::format("BigQuery, writing to {}: {}", shipment.requests.front().table(),
                     outcome.message);
}

[[noreturn]] void fail_as_refused(const AppendRequest& request, const AppendOutcome& outcome) {
  const std::size_t index = outcome.row.value_or(request.origins.size() == 1 ? 0 : SIZE_MAX);
  if (index >= request.origins.size()) {
    fail(Fault::kRejected, "{}: BigQuery refused a write: {}", request.table(), outcome.message);
  }
  const auto& [parcel, row] = request.origins[index];
  fail(Fault::kRejected, "{}: BigQuery refused the row {}: {}", request.table(),
       describe_key(*parcel->spec, *parcel->rows, row), outcome.message);
}

}  // namespace

void Appender::deliver(const TableName& table, Shipment& shipment) {
  auto progressed = Clock::now();
  AppendRoute route{fmt::format("projects/{}/datasets/{}/tables/{}/streams/_default",
                                rest_.project(), table.space, table.table),
                    lag_.described(table, shipment, progressed),
                    {},
                    shipment.bulk};
  // What was refused a moment ago is tried with one request.
  bool doubtful = lag_.is_refused(table, shipment, progressed);
  bool refreshed = false;
  for (Backoff backoff = kCallBackoff; !shipment.requests.empty();) {
    route.identity = credentials_.identity();
    const std::size_t unstored = shipment.requests.size();
    const AppendOutcome failure = send(route, shipment, doubtful ? 1 : unstored);
    if (shipment.requests.size() < unstored) {
      progressed = Clock::now();
      backoff.succeeded();
    }
    if (failure.status == Answer::kStored) {
      doubtful = false;
      continue;
    }
    if (failure.status == Answer::kUnknownColumns &&
        lag_.leave_out_nulls(table, shipment, route.fields, Clock::now())) {
      route.fields = lag_.described(table, shipment, Clock::now());
      doubtful = true;
      continue;
    }
    if (failure.status >= Answer::kUnknownColumns) fail_as_unready(table, shipment, failure);

    const std::string what = failure_text(shipment, failure);
    if (failure.status == Answer::kUnauthenticated) {
      if (std::exchange(refreshed, true)) fail(Fault::kConfig, "{}; check the credentials", what);
      credentials_.discard(route.identity);
      continue;
    }
    refreshed = false;
    const bool over_quota = failure.status == Answer::kOverQuota;
    // An attempt that was slow to fail is reported, not repeated in silence.
    if (Clock::now() - progressed > 5 * kBriefPatience ||
        !backoff.pause(2 * kBriefPatience, over_quota ? kQuotaPause : std::chrono::seconds(0))) {
      throw Error(Fault::kTransient, what);
    }
  }
  lag_.stored(table, shipment, Clock::now());
}

AppendOutcome Appender::send(const AppendRoute& route, Shipment& shipment, std::size_t count) {
  std::vector<AppendRequest>& requests = shipment.requests;
  std::vector<const EncodedRows*> payloads(count);
  for (std::size_t at = 0; at < count; ++at) payloads[at] = &requests[at].rows;
  std::vector<AppendOutcome> outcomes = storage_.append(route, payloads);

  const auto gravest = std::ranges::max_element(outcomes, {}, &AppendOutcome::status);
  gravest->message = gravest->message.substr(0, 1000);
  if (gravest->status == Answer::kRefused) {
    fail_as_refused(requests[gravest - outcomes.begin()], *gravest);
  }
  for (std::size_t at = 0; at < count; ++at) {
    if (outcomes[at].status == Answer::kStored) requests[at].rows.clear();
  }
  std::erase_if(requests, [](const AppendRequest& request) { return request.rows.empty(); });
  return *gravest;
}

void Appender::fail_as_unready(const TableName& table, const Shipment& shipment,
                               const AppendOutcome& outcome) {
  const std::string name = shipment.requests.front().table();
  const bool denied = outcome.status == Answer::kDenied;
  if (denied && lacks_scope(outcome.message)) {
    fail(Fault::kConfig, "{}; {}", failure_text(shipment, outcome), kScopeAdvice);
  }
  const bool found = outcome.status == Answer::kUnknownColumns;
  if (!found && !rest_.find(table)) fail_as_gone(name, table);
  const Clock::duration waited = lag_.refused(table, shipment, Clock::now());
  if (denied && waited > kDenialLimit) {
    fail(Fault::kConfig, "{}; grant roles/bigquery.dataEditor on {}",
         failure_text(shipment, outcome), table.space);
  }
  if (waited > kLongestSchemaLag) {
    fail(Fault::kRejected, "{}: for ten minutes, BigQuery has answered writes to {} with: {}", name,
         table.text(), outcome.message);
  }
  const std::string what =
      denied ? failure_text(shipment, outcome)
             : fmt::format("BigQuery's write path does not know {} {} yet, which can take minutes",
                           found ? "the new columns of" : "the table", name);
  throw Error(Fault::kTransient, what).as_premature();
}

}  // namespace walferry::bigquery
