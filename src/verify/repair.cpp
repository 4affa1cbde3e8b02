#include "verify/repair.h"

#include "base/error.h"
#include "postgres/catalog/server.h"
#include "write/escapes.h"

namespace walferry::verify {
namespace {

constexpr std::size_t kBatchRows = 10'000;
constexpr std::size_t kBatchBytes = 16 * kMiB;

std::size_t next_batch_size(std::span<const Suspect> left) {
  std::size_t rows = 0;
  for (std::size_t bytes = 0; rows < left.size() && rows < kBatchRows && bytes < kBatchBytes;) {
    bytes += left[rows++].source.bytes;
  }
  return rows;
}

}  // namespace

void repair(const TableReader& table, RowWriter& destination, std::uint32_t epoch,
            std::span<const Suspect> differing) {
  Lsn position = 0;
  bool decoded = false;
  table.pool().use([&](postgres::Connection& source) {
    // Strictly above, since the rows at fault may have been loaded at the log's present end.
    position = postgres::durable_position(source, postgres::log_end(source));
    decoded = source.charset() != nullptr;
  });
  if (!table.await_writers(table.pool().endpoint().timeout)) {
    fail(Fault::kTransient,
         "cannot repair it while an open or prepared transaction writes to it; see pg_locks");
  }
  while (!differing.empty()) {
    const std::size_t count = next_batch_size(differing);
    const RowBatch rows = table.present_rows(differing.first(count), Version::at(epoch, position));
    differing = differing.subspan(count);
    if (rows.empty()) continue;
    table.pool().use([](postgres::Connection& source) {
      static_cast<void>(postgres::durable_position(source));
    });
    Delivery delivery{&table.target(), &rows, {}};
    destination.write({&delivery, 1});
    if (decoded) count_escapes(table.target().spec(), rows, delivery.alterations);
    log_alterations(table.target().spec().name.text(), delivery.alterations);
  }
}

}  // namespace walferry::verify
