#include "bigquery/client/requests.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <cstdint>

namespace walferry::bigquery {
namespace {

// The tag and length before each row.
constexpr std::size_t kRowOverhead = 5;

// Bulk rows are cut so that each of the table's spare calls gets some, unless that makes requests
// too small to be worth a call.
std::size_t request_bytes(const Parcel& parcel) {
  // About what a row has of walferry's.
  constexpr std::size_t kOwnBytes = 85;
  // A multiset's delete markers come in pairs, which must be stored together or not at all.
  const bool paired = parcel.spec->has_removals() && parcel.rows->deleted(0);
  if (!parcel.bulk || paired) return std::size_t{8} << 20;
  const std::size_t all = parcel.rows->text_bytes() + (parcel.rows->rows() * kOwnBytes);
  return std::clamp(all / kSpareCallsPerTable, std::size_t{128} << 10, std::size_t{2} << 20);
}

void pack_parcel(Parcel& parcel, std::vector<AppendRequest>& requests) {
  const std::size_t most = request_bytes(parcel);
  RowEncoder encoder(*parcel.spec, *parcel.format);
  for (std::size_t row = 0; row < parcel.rows->rows(); ++row) {
    std::string encoded;
    const Moment time = parcel.timed ? parcel.timed->time_of(parcel.rows->version(row)) : 0;
    encoder.encode(*parcel.rows, row, encoded, time);
    if (requests.empty() || requests.back().bytes + encoded.size() > most) requests.emplace_back();
    AppendRequest& request = requests.back();
    request.bytes += encoded.size() + kRowOverhead;
    request.rows.push_back(std::move(encoded));
    request.origins.emplace_back(&parcel, row);
  }
  parcel.alterations = encoder.take_alterations();
}

}  // namespace

std::vector<bool> Shipment::fields_with_values() const {
  using Wire = google::protobuf::internal::WireFormatLite;
  std::vector<bool> found(fields.size());
  for (const AppendRequest& request : requests) {
    for (const std::string& row : request.rows) {
      google::protobuf::io::CodedInputStream in(reinterpret_cast<const std::uint8_t*>(row.data()),
                                                static_cast<int>(row.size()));
      for (std::uint32_t tag = in.ReadTag(); tag != 0; tag = in.ReadTag()) {
        found.at(Wire::GetTagFieldNumber(tag) - 1) = true;
        Wire::SkipField(&in, tag);
      }
    }
  }
  return found;
}

std::vector<Shipment> pack_requests(std::span<Parcel> parcels) {
  std::vector<Shipment> shipments;
  for (Parcel& parcel : parcels) {
    if (parcel.rows->empty()) continue;
    std::vector<Field> fields = parcel.format->wire_fields();
    auto shipment = std::ranges::find(shipments, fields, &Shipment::fields);
    if (shipment == shipments.end()) {
      shipment = shipments.insert(shipment, Shipment{std::move(fields), parcel.bulk});
    }
    pack_parcel(parcel, shipment->requests);
  }
  return shipments;
}

}  // namespace walferry::bigquery
