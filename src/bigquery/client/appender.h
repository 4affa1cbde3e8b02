#pragma once

#include <span>

#include "bigquery/client/credentials.h"
#include "bigquery/client/requests.h"
#include "bigquery/client/rest.h"
#include "bigquery/client/schema_lag.h"
#include "bigquery/client/storage_client.h"
#include "bigquery/ddl/names.h"

namespace walferry::bigquery {

// Sees each request of a batch stored. Thread-safe.
class Appender {
 public:
  Appender(StorageClient& storage, Rest& rest, Credentials& credentials)
      : storage_(storage), rest_(rest), credentials_(credentials) {}

  // Durable on return. A request that failed is sent again as it was, for a short while; the others
  // are not. While the write path lacks the table, or a column in which a row has a value, the
  // Error is premature. That comes at once, as other tables need the thread.
  void append(const TableName& table, std::span<Parcel> parcels) {
    for (Shipment& shipment : pack_requests(parcels)) deliver(table, shipment);
  }

 private:
  void deliver(const TableName& table, Shipment& shipment);
  // Sends the first `count` requests, and takes those that are stored out of the shipment. Gives
  // the gravest failure, if there is one.
  [[nodiscard]] AppendOutcome send(const AppendRoute& route, Shipment& shipment, std::size_t count);
  [[noreturn]] void fail_as_unready(const TableName& table, const Shipment& shipment,
                                    const AppendOutcome& outcome);

  StorageClient& storage_;
  Rest& rest_;
  Credentials& credentials_;
  SchemaLag lag_;
};

}  // namespace walferry::bigquery
