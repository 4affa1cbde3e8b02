#include "observe/status_text.h"

#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>
#include <vector>

#include "config/units.h"
#include "config/words.h"
#include "observe/health.h"
#include "observe/printable.h"

namespace walferry::observe {
namespace {

using Row = std::vector<std::string>;

std::size_t characters(const std::string& text) {
  return utf8::distance(text.begin(), text.end());
}

// `alignments` has < or > for each column.
std::string columns(const std::vector<Row>& rows, std::string_view alignments) {
  std::vector<std::size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], characters(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - characters(row[i]), ' ');
      text += (alignments[i] == '<' ? row[i] + gap : gap + row[i]) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string slot_text(const SlotStatus& slot) {
  std::string text = slot.active ? "active" : "inactive";
  if (slot.wal_status != "reserved" && !slot.wal_status.empty()) {
    text += ", WAL " + printable(slot.wal_status);
  }
  if (slot.safe_wal_size) {
    text += ", " + format_size(std::max<std::int64_t>(*slot.safe_wal_size, 0)) + " to spare";
  }
  if (slot.seconds_until_lost) text += ", lost in " + format_seconds(*slot.seconds_until_lost);
  return text;
}

Row source_row(const SourceStatus& source) {
  Row row = {printable(source.name),
             std::string(state_name(source.state)),
             format_seconds(source.lag_seconds),
             "-",
             "-",
             source.slot ? "none" : "unknown"};
  if (source.slot && source.slot->exists) {
    row[3] = format_size(source.slot->retained_bytes);
    row[4] = format_size(source.slot->bytes_behind);
    row[5] = slot_text(*source.slot);
  }
  return row;
}

Row table_row(const SourceStatus& source, const TableStatus& table) {
  std::string state(state_name(table.state));
  if (is_loading(table)) state += fmt::format(" {}%", static_cast<int>(load_fraction(table) * 100));
  return {printable(source.name),
          printable(table.source_table),
          printable(table.destination_table),
          state,
          format_count(table.rows_loaded),
          format_count(table.rows_pulled),
          format_count(table.rows_pushed),
          format_count(table.altered_values)};
}

std::string error_text(const std::string& subject, std::string_view error) {
  std::string text;
  while (!error.empty()) {
    text += (text.empty() ? subject + ": " : "    ") + printable(take_until(error, "\n")) + "\n";
  }
  return text;
}

}  // namespace

std::string status_text(const PipelineStatus& status) {
  std::vector<Row> sources = {{"SOURCE", "STATE", "LAG", "WAL RETAINED", "BEHIND", "SLOT"}};
  std::vector<Row> tables = {
      {"SOURCE", "TABLE", "DESTINATION", "STATE", "LOADED", "PULLED", "PUSHED", "ALTERED"}};
  std::string errors = error_text("destination", status.destination_error);
  // An outage of the destination is told once, and not again for each source and table.
  const auto add_error = [&](const std::string& subject, const std::string& error) {
    if (!status.destination_error.empty() && error.ends_with(status.destination_error)) return;
    errors += error_text(subject, error);
  };
  for (const SourceStatus& source : status.sources) {
    sources.push_back(source_row(source));
    add_error(printable(source.name), source.error);
    for (const TableStatus& table : source.tables) {
      tables.push_back(table_row(source, table));
      add_error(printable(source.name) + " " + printable(table.source_table), table.error);
    }
  }
  std::string text = columns(sources, "<<>>><");
  if (tables.size() > 1) text += "\n" + columns(tables, "<<<<>>>>");
  text += "\nDestination: " + printable(status.destination) + "\n";
  return errors.empty() ? text : text + "\n" + errors;
}

}  // namespace walferry::observe
