#include "pipeline/completion.h"

#include <algorithm>
#include <map>
#include <thread>

#include "postgres/lookup.h"
#include "postgres/server.h"

namespace walferry {
namespace {

constexpr std::size_t kKeysPerRead = 2000;
constexpr std::size_t kBytesPerRead = std::size_t{8} << 20;

struct IncompleteRow {
  const Chunk* chunk = nullptr;
  std::span<const Chunk::Unknown> unknown;

  [[nodiscard]] std::size_t row() const { return unknown.front().row; }
};

class Completion {
 public:
  Completion(const Chunk& first, const TableSpec& spec)
      : feed_(*first.feed), columns_(*first.columns), complete_(columns_.size()) {
    request_.table = feed_.table;
    request_.partitioned = feed_.partitioned;
    for (const std::size_t place : spec.key) {
      const ColumnId id = spec.columns[place].id;
      request_.key.push_back(id);
      key_.push_back(static_cast<std::size_t>(std::ranges::find(columns_, id) - columns_.begin()));
    }
  }

  void add(const Chunk& chunk) {
    xids_.insert(xids_.end(), chunk.xids.begin(), chunk.xids.end());
    std::span<const Chunk::Unknown> unknown = chunk.unknown;
    for (std::size_t row = 0; row < chunk.rows.rows(); ++row) {
      std::size_t count = 0;
      while (count < unknown.size() && unknown[count].row == row) ++count;
      if (count == 0) {
        complete_.add_row(chunk.rows.version(row), chunk.rows.deleted(row));
        for (std::size_t at = 0; at < columns_.size(); ++at)
          complete_.add(chunk.rows.cell(row, at));
        continue;
      }
      std::string key;
      for (const std::size_t at : key_) key.append(chunk.rows.cell(row, at).value_or("")) += '\0';
      // Only a key's last change needs reading. Retries may have put the chunks out of order.
      IncompleteRow& latest = latest_[key];
      if (latest.chunk == nullptr ||
          latest.chunk->rows.version(latest.row()) < chunk.rows.version(row)) {
        latest = {&chunk, unknown.first(count)};
      }
      unknown = unknown.subspan(count);
    }
  }

  void finish(const std::function<void(RowBatch)>& out) {
    std::vector<IncompleteRow> rows;
    for (const auto& [key, row] : latest_) {
      rows.push_back(row);
      for (const Chunk::Unknown& unknown : row.unknown) {
        if (read_at_.try_emplace(unknown.column, request_.columns.size()).second) {
          request_.columns.push_back(columns_[unknown.column]);
        }
      }
    }
    feed_.link->pool.use([&](postgres::Connection& source) { await_visibility(source); });
    std::size_t keys_per_read = kKeysPerRead;
    for (std::span<const IncompleteRow> left = rows; !left.empty();) {
      const std::size_t asked = std::min(keys_per_read, left.size());
      const std::size_t done = read(left.first(asked));
      // Cutting a read short costs its connection, so ask for less next time.
      if (done < asked) keys_per_read = std::max<std::size_t>(done / 2, 1);
      left = left.subspan(done);
      out(std::exchange(complete_, RowBatch(columns_.size())));
    }
  }

 private:
  void await_visibility(postgres::Connection& source) const {
    const auto deadline = Clock::now() + std::chrono::seconds(1);
    while (!postgres::are_visible(source, xids_)) {
      if (Clock::now() > deadline) {
        fail(Fault::kTransient,
             "a transaction is in the log but not yet visible at the source, which may be waiting "
             "for a synchronous standby");
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  // Returns how many of the rows are dealt with.
  std::size_t read(std::span<const IncompleteRow> rows) {
    RowBatch keys(key_.size());
    for (const IncompleteRow& row : rows) {
      keys.add_row({}, false);
      for (const std::size_t at : key_) keys.add(row.chunk->rows.cell(row.row(), at));
    }
    std::size_t done = rows.size();
    const std::size_t limit = complete_.bytes() + kBytesPerRead;
    feed_.link->pool.use([&](postgres::Connection& source) {
      postgres::look_up(source, request_, keys,
                        [&](std::size_t place, std::span<const Cell> values) {
                          add_completed(rows[place], values);
                          if (complete_.bytes() >= limit) done = place + 1;
                          return done == rows.size();
                        });
    });
    feed_.link->pool.use([&](postgres::Connection& source) {
      feed_.link->has_read(postgres::durable_position(source));
    });
    return done;
  }

  void add_completed(const IncompleteRow& row, std::span<const Cell> values) {
    complete_.add_row(row.chunk->rows.version(row.row()), false);
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      const bool unknown = std::ranges::count(row.unknown, at, &Chunk::Unknown::column) != 0;
      complete_.add(unknown ? values[read_at_.at(at)] : row.chunk->rows.cell(row.row(), at));
    }
  }

  Feed& feed_;
  const std::vector<ColumnId>& columns_;
  std::vector<std::size_t> key_;
  postgres::LookupRequest request_;
  // For each column that is read, its place in the request.
  std::map<std::size_t, std::size_t> read_at_;
  std::map<std::string, IncompleteRow> latest_;
  std::vector<postgres::Xid> xids_;
  RowBatch complete_;
};

}  // namespace

void complete_rows(std::span<const Chunk* const> chunks, const TableSpec& spec,
                   const std::function<void(RowBatch)>& out) {
  Completion completion(*chunks.front(), spec);
  for (const Chunk* chunk : chunks) completion.add(*chunk);
  completion.finish(out);
}

}  // namespace walferry
