#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bigquery/client/storage_client.h"
#include "bigquery/encoding/encoder.h"

namespace walferry::bigquery {

// One batch on its way to a table.
struct Parcel {
  const TableSpec* spec = nullptr;
  const RowFormat* format = nullptr;
  const RowBatch* rows = nullptr;
  std::vector<Alteration> alterations;
  // For a history, whose rows have times.
  const Delivery* timed = nullptr;
  // As in AppendRoute. Otherwise, up to 8 MiB stay in one request, which is stored whole or not at
  // all.
  bool bulk = false;
};

struct AppendRequest {
  EncodedRows rows;
  // For each row, its parcel and its place there.
  std::vector<std::pair<const Parcel*, std::size_t>> origins;
  std::size_t bytes = 0;

  // As the user knows it.
  [[nodiscard]] std::string table() const { return origins.front().first->spec->name.text(); }
};

// Requests that can go on the same calls.
struct Shipment {
  std::vector<Field> fields;
  bool bulk = false;
  std::vector<AppendRequest> requests;

  // For each of `fields`, whether some row has a value there.
  [[nodiscard]] std::vector<bool> fields_with_values() const;
};

// Encodes the rows, and fills in each parcel's alterations. Parcels with the same fields share
// requests. A row that is larger than a request should be goes alone.
[[nodiscard]] std::vector<Shipment> pack_requests(std::span<Parcel> parcels);

}  // namespace walferry::bigquery
