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
  // From the mildest to the gravest.
  enum class Status : std::uint8_t {
    kStored,
    kUnavailable,  // It may or may not be stored.
    kOverQuota,
    kUnauthenticated,
    kUnknownColumns,  // The write path has yet to learn of a schema change.
    kNotFound,
    kDenied,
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

// How many calls a table may have beside the one for its live changes. At Google's 10 MB/s each,
// that is half of what a project may write in a region.
constexpr std::size_t kSpareCallsPerTable = 16;

// Which calls can take a request.
struct AppendRoute {
  std::string stream;
  // Their numbers are their positions, counted from 1. One with no name is not described.
  std::vector<Field> fields;
  Identity identity;
  // The rows are a load's or a clean-up's, and stay off the call that live changes take.
  bool bulk = false;
};

// AppendRows over gRPC, on long calls that a CallPool chooses. Thread-safe.
// An interface, as Google's generated header is slow to compile.
class StorageClient {
 public:
  virtual ~StorageClient() = default;

  // Whether a connection can be made.
  [[nodiscard]] virtual bool reachable() = 0;

  // Sends all the requests without waiting for replies, to them or to other threads' requests on
  // the same calls. Then waits, and returns an outcome for each. Bulk ones are spread over
  // calls. Others keep their order, on one.
  [[nodiscard]] virtual std::vector<AppendOutcome> append(
      const AppendRoute& route, std::span<const EncodedRows* const> requests) = 0;
};

// `endpoint` is host[:port], which uses TLS unless it starts with http://. A call is given up
// once it has made no progress for `timeout`.
[[nodiscard]] std::unique_ptr<StorageClient> make_storage_client(const std::string& endpoint,
                                                                 std::chrono::milliseconds timeout);

}  // namespace walferry::bigquery
