#include "postgres/copy.h"

#include <algorithm>

#include "base/error.h"
#include "postgres/server.h"
#include "postgres/sql.h"

namespace walferry::postgres {
namespace {

// A role may be allowed to read a partitioned table and not its partitions. Reading through the
// parent is slower, since the range is then scanned in every partition.
constexpr const char* kReadable = R"(
  SELECT CASE WHEN $1::oid = $2::oid
      OR has_table_privilege($2::oid, 'SELECT') AND NOT row_security_active($2::oid)
      AND has_schema_privilege(relnamespace, 'USAGE')
    THEN 'ONLY ' || $2::oid::regclass ELSE $1::oid::regclass::text END
  FROM pg_class WHERE oid = $2::oid)";

char unescape(char c) {
  switch (c) {
    case 'b': return '\b';
    case 'f': return '\f';
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    case 'v': return '\v';
    default: return c;
  }
}

Cell read_escaped(std::string_view field, std::string& scratch) {
  if (field == "\\N") return std::nullopt;
  scratch.clear();
  for (std::size_t slash = field.find('\\');
       slash != std::string_view::npos && slash + 1 < field.size(); slash = field.find('\\')) {
    scratch.append(field.substr(0, slash));
    scratch += unescape(field[slash + 1]);
    field.remove_prefix(slash + 2);
  }
  return scratch.append(field);
}

std::size_t add_escaped(std::string_view line, RowBatch& rows, std::string& scratch) {
  for (std::size_t count = 1;; ++count) {
    const std::string_view field = line.substr(0, line.find('\t'));
    rows.add(field.find('\\') == std::string_view::npos ? field : read_escaped(field, scratch));
    if (field.size() == line.size()) return count;
    line.remove_prefix(field.size() + 1);
  }
}

// Each column's quoted name, in the place of the {} in `shape`.
std::string list_columns(const CopyRequest& request, fmt::format_string<std::string> shape) {
  std::string list;
  for (const CopyColumn& column : request.columns) {
    list += (list.empty() ? "" : ", ") + fmt::format(shape, quote_name(column.name));
  }
  return list;
}

// None where it takes text. The outer join makes a row of NULLs with the columns' present types,
// and locks the table, so they stay as they are until the transaction ends.
std::optional<BinaryRowReader> binary_reader(Connection& connection, const CopyRequest& request,
                                             const std::string& from) {
  if (!BinaryRowReader::suits(request.columns)) return std::nullopt;
  std::vector<std::string> functions;
  for (const Row& row : connection.query(
           lock_first(from) +
           fmt::format("SELECT (SELECT typoutput || ' ' || typsend FROM pg_type WHERE oid = type) "
                       "FROM unnest((SELECT ARRAY[{}] FROM (SELECT) one LEFT JOIN (SELECT {} FROM "
                       "{} LIMIT 0) r"
                       "  ON true)) WITH ORDINALITY types(type, place) ORDER BY place",
                       list_columns(request, "pg_typeof(r.{})"), list_columns(request, "{}"),
                       from))) {
    functions.push_back(row.text(0));
  }
  return BinaryRowReader::make(request.columns, functions);
}

std::string copy_sql(Connection& connection, const CopyRequest& request, const Extent& extent,
                     std::uint64_t index, const std::string& from) {
  const std::uint64_t first = index * extent.pages_per_range;
  const std::string leaf =
      from.starts_with("ONLY ") ? "" : fmt::format(" AND tableoid = {}", extent.leaf);
  return fmt::format(
      "COPY (SELECT {} FROM {} WHERE ctid >= '({},0)' AND ctid < '({},0)'{} AND ({})) TO STDOUT",
      list_columns(request, "{}"), from, first,
      std::min(first + extent.pages_per_range, extent.pages), leaf,
      row_filter(connection, request));
}

void add_decoded(const Charset& charset, std::span<const CopyColumn> columns, const RowBatch& from,
                 RowBatch& rows) {
  std::string scratch;
  for (std::size_t row = 0; row < from.rows(); ++row) {
    rows.add_row(from.version(row), false);
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (const auto number = from.number(row, column)) {
        rows.add_number(*number);
        continue;
      }
      const Cell text = from.cell(row, column);
      const auto use = columns[column].key ? Charset::Use::kKey : Charset::Use::kValue;
      rows.add(text ? charset.decode(*text, use, scratch) : text);
    }
  }
}

// Copies a range in the format that suits its columns.
class RangeReader {
 public:
  RangeReader(Connection& connection, const CopyRequest& request)
      : connection_(connection), request_(request) {}

  // Gives `take` the messages of the COPY. Returns a position above all that was read, or none if
  // the leaf was rewritten or dropped.
  template <typename Take>
  std::optional<Lsn> read(const Extent& extent, std::uint64_t index, const Take& take) {
    Transaction transaction(connection_, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    if (!request_.snapshot.empty()) {
      connection_.query("SET TRANSACTION SNAPSHOT " + quote_literal(request_.snapshot));
    }
    // The planner would read a small table whole for each of its ranges.
    connection_.query(
        "SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0");
    const Result readable =
        connection_.query(kReadable, {std::to_string(request_.table), std::to_string(extent.leaf)});
    if (readable.empty()) return std::nullopt;
    const std::string from = readable.front().text(0);
    binary_ = binary_reader(connection_, request_, from);
    connection_.start_copy(lock_first(from) + copy_sql(connection_, request_, extent, index, from) +
                           (binary_ ? " (FORMAT binary)" : ""));
    connection_.drain_copy([&](CopyRows lines) {
      std::size_t largest = 0;
      for (const std::string_view line : lines) largest = std::max(largest, line.size());
      if (largest > request_.max_row_size) {
        throw Error(Fault::kRejected, large_row(largest, request_.max_row_size));
      }
      take(lines);
    });
    // Asked while the COPY's lock is held: a rewrite hides every row from an older snapshot, and
    // the name may have passed to another table before the lock was granted.
    const Result after = connection_.query(
        fmt::format("SELECT pg_relation_filenode($1::oid), to_regclass($2)::oid, {}", kLogEnd),
        {std::to_string(extent.leaf), from.starts_with("ONLY ") ? from.substr(5) : from});
    transaction.commit();
    const Oid read = after.front().oid(1);
    if (after.front().oid(0) != extent.file || (read != extent.leaf && read != request_.table)) {
      return std::nullopt;
    }
    return after.front().lsn(2);
  }

  // Adds the rows of messages from `read`.
  void add(CopyRows lines, RowBatch& rows) {
    if (connection_.charset() == nullptr) {
      parse(lines, rows);
      return;
    }
    undecoded_.clear();
    parse(lines, undecoded_);
    add_decoded(*connection_.charset(), request_.columns, undecoded_, rows);
  }

 private:
  void parse(CopyRows lines, RowBatch& rows) {
    if (binary_) {
      binary_->add(lines, request_.version, rows);
      return;
    }
    for (const std::string_view line : lines) add_copy_line(line, request_.version, rows, scratch_);
  }

  Connection& connection_;
  const CopyRequest& request_;
  std::optional<BinaryRowReader> binary_;
  std::string scratch_;
  RowBatch undecoded_{request_.columns.size()};
};

}  // namespace

std::string row_filter(Connection& connection, const CopyRequest& request) {
  if (request.filtered_by == 0) return "true";
  const Result result = connection.query(
      "SELECT coalesce(pg_get_expr(prqual, prrelid), 'true') FROM pg_publication_rel "
      "WHERE prpubid = $1 AND prrelid = $2",
      {std::to_string(request.filtered_by), std::to_string(request.table)});
  if (result.empty()) fail(Fault::kRejected, "the table has left its publication");
  return result.front().text(0);
}

std::optional<Extent> measure(Connection& connection, Oid leaf, std::size_t rows_per_range) {
  const Result result = connection.query(
      "SELECT pg_relation_size(oid) / size, pg_relation_filenode(oid),"
      "  CASE WHEN reltuples > 0 AND relpages > 0 THEN ceil(reltuples / relpages)"
      "    ELSE (SELECT size / (28 + sum(CASE WHEN attlen > 0 THEN attlen ELSE 16 END))"
      "          FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) END::int8,"
      "  coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0), size "
      "FROM pg_class c, CAST(current_setting('block_size') AS int8) size WHERE oid = $1",
      {std::to_string(leaf)});
  if (result.empty() || !result.front().cell(0)) return std::nullopt;
  const Row& row = result.front();
  const auto number = [&](int column) { return static_cast<std::uint64_t>(row.integer(column)); };
  Extent extent{leaf, row.oid(1), number(0), 1};
  const std::uint64_t by_rows = rows_per_range / std::max<std::uint64_t>(number(2), 1);
  // Wide rows make for shorter ranges, so that a range's transaction stays short.
  const std::uint64_t page_bytes =
      number(4) + (number(3) / std::max<std::uint64_t>(extent.pages, 1));
  extent.pages_per_range =
      std::max<std::uint64_t>(std::min(by_rows, 4 * kBatchBytes / page_bytes), 1);
  // A scrap at the end would cost a transaction and a part, so the other ranges share it.
  const std::uint64_t whole = extent.pages / extent.pages_per_range;
  if (whole > 0 && extent.pages % extent.pages_per_range < extent.pages_per_range / 8) {
    extent.pages_per_range = (extent.pages + whole - 1) / whole;
  }
  return extent;
}

std::string large_row(std::size_t size, std::size_t limit) {
  return fmt::format(
      "a row of {} bytes is past the limit of {}; raise stream.max_row_size, or leave the large "
      "column out with exclude_columns",
      size, limit);
}

void add_copy_line(std::string_view line, Version version, RowBatch& rows, std::string& scratch) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  rows.add_row(version, false);
  const bool escapes = line.find('\\') != std::string_view::npos;
  if ((escapes ? add_escaped(line, rows, scratch) : rows.add_separated(line, '\t')) !=
      rows.width()) {
    fail(Fault::kRejected, "COPY sent a row that does not have {} columns", rows.width());
  }
}

std::string export_snapshot(Connection& connection) {
  return connection
      .query(
          "SET idle_in_transaction_session_timeout = 0;"
          "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT pg_export_snapshot()")
      .front()
      .text(0);
}

bool copy_range(Connection& connection, const CopyRequest& request, const Extent& extent,
                std::uint64_t index, SpoolSpace& spool_space, const RangeSink& sink) {
  Spool overflow(spool_space);
  RangeReader reader(connection, request);
  bool has_rows = false;
  const auto add = [&](CopyRows lines) {
    RowBatch* const rows = sink.room();
    if (rows == nullptr) return false;
    reader.add(lines, *rows);
    has_rows = has_rows || !rows->empty();
    return true;
  };
  const std::optional<Lsn> position = reader.read(extent, index, [&](CopyRows lines) {
    if (add(lines)) return;
    for (const std::string_view line : lines) overflow.append(0, line);
  });
  if (!position) return false;
  if (!has_rows) return true;

  const Lsn durable = make_durable(connection, *position);
  overflow.replay([&](std::uint64_t, std::string_view line) {
    while (!add({&line, 1})) sink.store(durable);
  });
  sink.store(durable);
  return true;
}

bool scan_range(Connection& connection, const CopyRequest& request, const Extent& extent,
                std::uint64_t index, const std::function<void(const RowBatch&)>& visit) {
  // Small enough to stay in the processor's cache.
  constexpr std::size_t kScanBytes = std::size_t{128} << 10;
  RowBatch rows(request.columns.size());
  RangeReader reader(connection, request);
  const std::optional<Lsn> position = reader.read(extent, index, [&](CopyRows lines) {
    reader.add(lines, rows);
    if (rows.bytes() < kScanBytes) return;
    visit(rows);
    rows.clear();
  });
  visit(rows);
  return position.has_value();
}

}  // namespace walferry::postgres
