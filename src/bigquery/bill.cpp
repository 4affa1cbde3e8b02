#include "bigquery/bill.h"

#include <algorithm>

namespace walferry::bigquery {

TableBill daily_bill(const TableSpec& spec, const TableUsage& usage) {
  constexpr double kGibibyte = 1 << 30;
  constexpr double kPerByteRead = 6.25 / 1024 / kGibibyte;
  constexpr double kPerByteWritten = 0.025 / kGibibyte;
  constexpr double kPerByteAndDay = 0.02 / 30 / kGibibyte;
  constexpr double kLeastRead = 10 << 20;
  constexpr double kSecondsInDay = 86'400;
  // What walferry adds to a row. The sequence number and the change type are only sent.
  const double stored_extra = spec.history != 0 ? 75 : 43;
  const double sent_extra = spec.history != 0 ? 75 : 85;

  TableBill bill{.bytes = usage.bytes + (usage.rows * stored_extra)};
  const double rows_sent = usage.changes + (usage.copies * usage.rows);
  bill.writing =
      rows_sent * ((usage.bytes / std::max(usage.rows, 1.0)) + sent_extra) * kPerByteWritten;
  bill.storage = bill.bytes * kPerByteAndDay;
  bill.one_scan = std::max(bill.bytes, kLeastRead) * kPerByteRead;
  // Events are only appended, so there is nothing to merge.
  if (spec.history != 0) return bill;

  // Whatever applies changes reads the whole table, however few they are.
  double scans = usage.copies + usage.searches;
  if (spec.max_staleness_seconds != 0) {
    const double intervals = kSecondsInDay / static_cast<double>(spec.max_staleness_seconds);
    scans += std::min(intervals, rows_sent);
  } else {
    bill.queries_scan = rows_sent > 0;
  }
  bill.scanning = scans * bill.one_scan;
  return bill;
}

}  // namespace walferry::bigquery
