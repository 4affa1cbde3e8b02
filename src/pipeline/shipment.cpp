#include "pipeline/shipment.h"

#include <algorithm>
#include <deque>
#include <map>

#include "pipeline/completion.h"

namespace walferry {
namespace {

constexpr std::size_t kOwnedBytes = std::size_t{24} << 20;
// Each batch has a cost in the destination, and a quiet commit makes a chunk of a few rows.
constexpr std::size_t kSmallBytes = std::size_t{128} << 10;

class Shipment {
 public:
  Shipment(Destination& destination, DestinationHealth& health)
      : destination_(destination), health_(health) {}

  void add(const Parcel& parcel) {
    const Feed::Pass& pass = *parcel.pass;
    const TableSpec& spec = pass.target().spec();
    if (!std::ranges::all_of(parcel.chunks, &Chunk::complete)) {
      complete_rows(parcel.chunks, pass.target(), destination_,
                    [&](RowBatch rows) { adopt(pass, std::move(rows)); });
      return;
    }
    RowBatch small(spec.columns.size());
    for (const Chunk& chunk : parcel.chunks) {
      if (!has_columns_of(chunk, spec)) {
        small.append(reshape(chunk.rows, *chunk.columns, spec));
      } else if (chunk.rows.bytes() < kSmallBytes) {
        small.append(chunk.rows);
      } else {
        deliver(pass, chunk.rows);
      }
    }
    adopt(pass, std::move(small));
  }

  std::size_t send() {
    if (!deliveries_.empty()) write_rows(destination_, deliveries_, health_);
    for (std::size_t at = 0; at < deliveries_.size(); ++at) {
      feeds_[at]->stored(deliveries_[at].rows->rows(), deliveries_[at]);
      rows_ += deliveries_[at].rows->rows();
    }
    deliveries_.clear();
    feeds_.clear();
    owned_.clear();
    owned_bytes_ = 0;
    return rows_;
  }

 private:
  void deliver(const Feed::Pass& pass, const RowBatch& rows) {
    if (rows.empty()) return;
    deliveries_.push_back({&pass.target(), &rows, {}});
    feeds_.push_back(&pass.feed());
  }

  void adopt(const Feed::Pass& pass, RowBatch rows) {
    owned_bytes_ += rows.bytes();
    deliver(pass, owned_.emplace_back(std::move(rows)));
    if (owned_bytes_ >= kOwnedBytes) send();
  }

  Destination& destination_;
  DestinationHealth& health_;
  std::vector<Delivery> deliveries_;
  std::vector<const Feed*> feeds_;
  std::deque<RowBatch> owned_;
  std::size_t owned_bytes_ = 0;
  std::size_t rows_ = 0;
};

}  // namespace

void write_rows(Destination& destination, std::span<Delivery> deliveries,
                DestinationHealth& health) {
  try {
    destination.write(deliveries);
    health.exchange("");
  } catch (const Error& error) {
    health.exchange(error.fault() == Fault::kRejected ? "" : error.what());
    throw;
  }
}

std::size_t ship(const std::vector<Parcel>& parcels, Destination& destination,
                 DestinationHealth& health) {
  Shipment shipment(destination, health);
  for (const Parcel& parcel : parcels) shipment.add(parcel);
  return shipment.send();
}

void show_rows(const std::vector<Parcel>& parcels, Destination& destination) {
  std::deque<RowBatch> batches;
  std::vector<Delivery> deliveries;
  for (const Parcel& parcel : parcels) {
    const Target& target = parcel.pass->target();
    RowBatch& rows = batches.emplace_back(target.spec().columns.size());
    for (const Chunk& chunk : parcel.chunks)
      rows.append(reshape(chunk.rows, *chunk.columns, target.spec()));
    deliveries.push_back({&target, &rows, {}});
  }
  destination.show(deliveries);
}

bool has_columns_of(const Chunk& chunk, const TableSpec& spec) {
  return std::ranges::equal(*chunk.columns, spec.columns, {}, {}, &Column::id);
}

RowBatch reshape(const RowBatch& rows, const std::vector<ColumnId>& columns,
                 const TableSpec& spec) {
  std::vector<std::size_t> places;
  places.reserve(spec.columns.size());
  for (const Column& column : spec.columns) {
    places.push_back(
        static_cast<std::size_t>(std::ranges::find(columns, column.id) - columns.begin()));
  }
  RowBatch shaped(spec.columns.size());
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    shaped.add_row(rows.version(row), rows.deleted(row));
    for (std::size_t at = 0; at < places.size(); ++at) {
      if (places[at] < columns.size()) {
        shaped.add(rows.cell(row, places[at]));
      } else {
        shaped.add(rows.deleted(row) ? Cell() : Cell(spec.columns[at].backfill));
      }
    }
  }
  return shaped;
}

}  // namespace walferry
