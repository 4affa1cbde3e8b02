#include "write/table_channel.h"

#include <fmt/format.h>

#include "base/log.h"
#include "postgres/client/charset.h"

namespace walferry {

void TableChannel::cancel() {
  const std::lock_guard lock(mutex_);
  cancelled = true;
  // Its trouble stays in the status until there is something newer to show.
  monitor.get()->with([](TableStatus& status) {
    if (!status.write_error.empty()) show_failure(status, std::exchange(status.write_error, {}));
  });
}

bool TableChannel::failed(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (cancelled) return false;
  monitor.get()->with([&](TableStatus& status) {
    ++status.retries;
    status.write_error = error.is_premature() ? "" : error.what();
  });
  const bool news = !trouble_ || !trouble_->is_like(error);
  trouble_ = Trouble{error.fault(), error.what(),     news ? Clock::now() : trouble_->since,
                     Clock::now(),  error.is_final(), error.is_premature()};
  return news;
}

bool TableChannel::succeeded() {
  const std::lock_guard lock(mutex_);
  if (!cancelled) monitor.get()->with([](TableStatus& status) { status.write_error.clear(); });
  return std::exchange(trouble_, std::nullopt).has_value();
}

void TableChannel::stored(std::size_t rows, Delivery& delivery) const {
  std::vector<Alteration>& alterations = delivery.alterations;
  if (link->decodes_text) count_escapes(delivery.target->spec(), *delivery.rows, alterations);
  monitor.get()->with([&](TableStatus& status) {
    status.rows_pushed += rows;
    for (const Alteration& alteration : alterations) status.altered_values += alteration.count;
  });
  for (const Alteration& alteration : alterations) {
    log::warn("{}: column {}: {}, in {} {}: {}{}", label(), alteration.column, alteration.rule,
              alteration.count, alteration.count == 1 ? "row" : "rows",
              fmt::join(alteration.keys, ", "),
              alteration.count > alteration.keys.size() ? ", ..." : "");
  }
}

void count_escapes(const TableSpec& spec, const RowBatch& rows,
                   std::vector<Alteration>& alterations) {
  constexpr const char* kRule =
      "character with no UTF-8 form of its own stored as U+F0000 plus each of its bytes";
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    for (std::size_t column = 0; column < rows.width(); ++column) {
      if (!rows.number(row, column) && postgres::has_escapes(rows.cell(row, column).value_or(""))) {
        count_alteration(alterations, kRule, spec, rows, row, column);
      }
    }
  }
}

}  // namespace walferry
