#pragma once

#include <google/cloud/bigquery/storage/v1/storage.pb.h>

#include <string>
#include <vector>

#include "bigquery/client/storage_client.h"

// The messages of AppendRows. Google's generated header is slow to compile: include this sparingly.
namespace walferry::bigquery {

namespace api = google::cloud::bigquery::storage::v1;

// As gRPC names it on the wire.
[[nodiscard]] std::string append_rows_method();

[[nodiscard]] api::ProtoSchema describe_fields(const std::vector<Field>& fields);
[[nodiscard]] api::AppendRowsRequest make_request(const EncodedRows& rows);

[[nodiscard]] AppendOutcome outcome_of(const api::AppendRowsResponse& response);
// For the requests that a call left unanswered. `details` is a serialized google.rpc.Status.
[[nodiscard]] AppendOutcome outcome_of_ending(int code, const std::string& message,
                                              const std::string& details);

}  // namespace walferry::bigquery
