#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "bigquery/client/credentials.h"
#include "bigquery/client/rest.h"
#include "bigquery/client/storage_client.h"
#include "bigquery/encoding/encoder.h"

namespace walferry::bigquery {

// One batch on its way to a table.
struct Parcel {
  const TableSpec* spec = nullptr;
  const RowFormat* format = nullptr;
  const RowBatch* rows = nullptr;
  std::vector<Alteration> alterations;
};

// Cuts batches into requests, and sees each request stored. Thread-safe.
class Appender {
 public:
  Appender(StorageClient& storage, Rest& rest, Credentials& credentials)
      : storage_(storage), rest_(rest), credentials_(credentials) {}

  // Durable on return. Parcels with the same fields share requests. A request that failed is sent
  // again as it was, for a short while; the others are not.
  void append(const TableName& table, std::span<Parcel> parcels);

 private:
  struct Request;

  void deliver(const TableName& table, const std::vector<Field>& fields,
               const std::vector<Request>& requests);
  // Throws unless it is worth sending the request again.
  void judge(const TableName& table, const Request& request, const AppendOutcome& outcome);
  [[nodiscard]] std::chrono::steady_clock::duration unready_for(const TableName& table);

  StorageClient& storage_;
  Rest& rest_;
  Credentials& credentials_;

  struct Unready {
    std::chrono::steady_clock::time_point since;
    std::chrono::steady_clock::time_point last_seen;
  };
  std::mutex mutex_;
  // Tables that exist as they should, but that the write path has not caught up with.
  std::map<TableName, Unready> unready_;
};

}  // namespace walferry::bigquery
