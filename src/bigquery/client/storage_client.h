#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bigquery/encoding/value.h"

namespace walferry::bigquery {

// The rows of one request.
using EncodedRows = std::vector<std::string>;

// What became of one request.
struct AppendOutcome {
  enum class Status : std::uint8_t {
    kStored,
    kUnavailable,  // It may or may not be stored.
    kOverQuota,
    kUnauthenticated,
    kDenied,
    kNotFound,
    kUnknownColumns,  // The write path has yet to learn of a schema change.
    kRefused,
  };

  Status status = Status::kStored;
  std::string message;
  // The first row that the service objected to, where it named one.
  std::optional<std::size_t> row;
};

// Who is calling. A call that was opened as someone else is not used again.
struct Identity {
  std::string token;
  std::string quota_project;

  bool operator==(const Identity&) const = default;
};

// AppendRows over gRPC, with one long call for each table and set of fields. Thread-safe.
// An interface, as Google's generated header is slow to compile.
class StorageClient {
 public:
  virtual ~StorageClient() = default;

  // Whether a connection can be made.
  [[nodiscard]] virtual bool reachable() = 0;

  // Sends all the requests without waiting for replies, to them or to other threads' requests on
  // the same call. Then waits, and returns an outcome for each.
  [[nodiscard]] virtual std::vector<AppendOutcome> append(
      const std::string& stream, const std::vector<Field>& fields, const Identity& identity,
      std::span<const EncodedRows* const> requests) = 0;
};

// `endpoint` is host[:port], which uses TLS unless it starts with http://. A call is given up
// once it has made no progress for `timeout`.
[[nodiscard]] std::unique_ptr<StorageClient> make_storage_client(const std::string& endpoint,
                                                                 std::chrono::milliseconds timeout);

}  // namespace walferry::bigquery
