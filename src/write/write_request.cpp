#include "write/write_request.h"

#include <algorithm>
#include <deque>

#include "base/each_of.h"

namespace walferry {
namespace {

constexpr std::size_t kOwnedBytes = std::size_t{24} << 20;
// Each batch has a cost in the destination, and a quiet commit makes a chunk of a few rows.
constexpr std::size_t kSmallBytes = std::size_t{128} << 10;

// The chunk's rows with the versions that the cuts give them; none if those are the same.
std::optional<RowBatch> cut_rows(const Chunk& chunk, const std::vector<Cut>& cuts) {
  if (cuts.empty() || chunk.commits.empty() ||
      chunk.commits.front().lsn >= cuts.back().snapshot.until) {
    return std::nullopt;
  }
  RowBatch rows(chunk.rows.width());
  auto commit = chunk.commits.begin();
  for (std::size_t row = 0; row < chunk.rows.rows(); ++row) {
    Version version = chunk.rows.version(row);
    while (commit->lsn != version.commit_lsn()) ++commit;
    const auto cut = std::ranges::find_if(cuts, [&](const Cut& one) {
      return commit->lsn < one.snapshot.until && one.snapshot.sees(commit->xid);
    });
    if (cut != cuts.end() && version >= cut->load) version = {cut->load.commit - 1, 0};
    rows.add_row(version, false);
    for (std::size_t at = 0; at < rows.width(); ++at) rows.add(chunk.rows.cell(row, at));
  }
  return rows;
}

class WriteRequest {
 public:
  WriteRequest(Destination& destination, DestinationHealth& health)
      : destination_(destination), health_(health) {}

  void add(const ChannelBatch& part) {
    const TableChannel::Pass& pass = *part.pass;
    const TableSpec& spec = pass.target().spec();
    std::vector<CommitTime>& times = times_.emplace_back();
    for (const Chunk& chunk : part.chunks) {
      for (const postgres::Commit& commit : chunk.commits) {
        if (spec.history != 0) times.push_back({commit.lsn, moment_of(commit.wall_time())});
      }
    }
    if (!std::ranges::all_of(part.chunks, &Chunk::complete)) {
      complete_rows(part.chunks, pass.target(), destination_,
                    [&](RowBatch rows) { keep(pass, std::move(rows)); });
      return;
    }
    const HashedColumns hashed = HashedColumns::of(spec, pass.channel().secret);
    RowBatch small(spec.columns.size());
    const std::vector<Cut> cuts = pass.channel().cuts.get();
    for (const Chunk& chunk : part.chunks) {
      if (const std::optional<RowBatch> rows = cut_rows(chunk, cuts)) {
        small.append(reshape(*rows, *chunk.columns, spec, hashed));
      } else if (!has_columns_of(chunk, spec) || !hashed.empty()) {
        small.append(reshape(chunk.rows, *chunk.columns, spec, hashed));
      } else if (chunk.rows.bytes() < kSmallBytes) {
        small.append(chunk.rows);
      } else {
        deliver(pass, chunk.rows);
      }
    }
    keep(pass, std::move(small));
  }

  std::size_t send() {
    if (!deliveries_.empty()) write_rows(destination_, deliveries_, health_);
    for (std::size_t at = 0; at < deliveries_.size(); ++at) {
      channels_[at]->stored(deliveries_[at].rows->rows(), deliveries_[at]);
      rows_ += deliveries_[at].rows->rows();
    }
    deliveries_.clear();
    channels_.clear();
    owned_.clear();
    owned_bytes_ = 0;
    return rows_;
  }

 private:
  void deliver(const TableChannel::Pass& pass, const RowBatch& rows) {
    if (rows.empty()) return;
    deliveries_.push_back(
        {.target = &pass.target(), .rows = &rows, .times = times_.back(), .live = true});
    channels_.push_back(&pass.channel());
  }

  void keep(const TableChannel::Pass& pass, RowBatch rows) {
    owned_bytes_ += rows.bytes();
    deliver(pass, owned_.emplace_back(std::move(rows)));
    if (owned_bytes_ >= kOwnedBytes) send();
  }

  Destination& destination_;
  DestinationHealth& health_;
  std::vector<Delivery> deliveries_;
  std::vector<const TableChannel*> channels_;
  // For each part so far.
  std::deque<std::vector<CommitTime>> times_;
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
    health.exchange(concerns_one_table(error) ? "" : error.what());
    throw;
  }
}

std::size_t ship(const std::vector<ChannelBatch>& parts, Destination& destination,
                 DestinationHealth& health) {
  WriteRequest request(destination, health);
  for (const ChannelBatch& part : parts) request.add(part);
  return request.send();
}

void write_overlay(const std::vector<ChannelBatch>& parts, Destination& destination) {
  std::deque<RowBatch> batches;
  std::vector<Delivery> deliveries;
  for (const ChannelBatch& part : parts) {
    const Target& target = part.pass->target();
    RowBatch& rows = batches.emplace_back(target.spec().columns.size());
    const HashedColumns hashed = HashedColumns::of(target.spec(), part.pass->channel().secret);
    for (const Chunk& chunk : part.chunks)
      rows.append(reshape(chunk.rows, *chunk.columns, target.spec(), hashed));
    deliveries.push_back({&target, &rows, {}});
  }
  destination.write_overlay(deliveries);
}

bool has_columns_of(const Chunk& chunk, const TableSpec& spec) {
  return std::ranges::equal(*chunk.columns, spec.columns, {}, {}, &Column::id);
}

RowBatch reshape(const RowBatch& rows, const std::vector<ColumnId>& columns, const TableSpec& spec,
                 const HashedColumns& hashed) {
  const auto places = each_of(spec.columns, [&](const Column& column) -> std::size_t {
    return std::ranges::find(columns, column.id) - columns.begin();
  });
  RowBatch shaped(spec.columns.size());
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    shaped.add_row(rows.version(row), rows.deleted(row));
    for (std::size_t at = 0; at < places.size(); ++at) {
      if (places[at] < columns.size()) {
        hashed.add(spec.columns[at].id, rows.cell(row, places[at]), shaped);
      } else {
        shaped.add(rows.deleted(row) ? Cell() : Cell(spec.columns[at].backfill));
      }
    }
  }
  return shaped;
}

}  // namespace walferry
