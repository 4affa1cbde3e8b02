#include "postgres/table/copy.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/each_of.h"
#include "base/error.h"
#include "model/values.h"
#include "postgres/catalog/server.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

// Each is a scan of the leaf.
constexpr std::uint64_t kMostHashRanges = 16;

Cell read_escaped(std::string_view field, std::string& scratch) {
  constexpr std::string_view kLetters = "bfnrtv";
  constexpr std::string_view kControls = "\b\f\n\r\t\v";
  if (field == "\\N") return std::nullopt;
  scratch.clear();
  for (std::size_t slash = field.find('\\');
       slash != std::string_view::npos && slash + 1 < field.size(); slash = field.find('\\')) {
    scratch.append(field.substr(0, slash));
    const std::size_t letter = kLetters.find(field[slash + 1]);
    scratch += letter == std::string_view::npos ? field[slash + 1] : kControls[letter];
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

// Decodes the server's text, unless `charset` is null, and hashes what is to be hashed.
void add_converted(const Charset* charset, const CopyRequest& request, const RowBatch& from,
                   RowBatch& rows) {
  std::string scratch;
  for (std::size_t row = 0; row < from.rows(); ++row) {
    rows.add_row(from.version(row), false);
    for (std::size_t column = 0; column < request.columns.size(); ++column) {
      if (const auto number = from.number(row, column)) {
        rows.add_number(*number);
        continue;
      }
      Cell text = from.cell(row, column);
      const ColumnId id = request.columns[column].id;
      if (text && charset != nullptr) {
        const bool key = std::ranges::count(request.key, id) != 0;
        text = charset->decode(*text, key ? Charset::Use::kKey : Charset::Use::kValue, scratch);
      }
      request.hashed.add(id, text, rows);
    }
  }
}

// By their text, values are equal just where they are in the destination, whatever their types.
std::string as_one_text(const std::vector<std::string>& columns) {
  return fmt::format(R"(ROW({})::text COLLATE "C")", fmt::join(columns, ", "));
}

// The SQL for one range of an extent.
class RangeQuery {
 public:
  RangeQuery(const CopyRequest& request, const TableAccess& access, const Extent& extent,
             std::uint64_t index)
      : extent_(extent), lock_(access.lock), from_where_(access.from_where) {
    auto key = each_of(request.key, [&](ColumnId id) { return access.required_column(id).name; });

    for (const CopyColumn& column : request.columns) {
      if (column.id != kChildColumn) {
        values_.push_back(columns_.emplace_back(access.required_column(column.id).name));
      } else if (request.with_equal_keys.contains(extent.leaf)) {
        // Above the leaf's oid is a count of the rows with the same key, which share a range.
        values_.push_back(fmt::format("{} + ((row_number() OVER (PARTITION BY {}) - 1) << 32)",
                                      extent.leaf, as_one_text(key)));
      } else {
        values_.push_back(fmt::format("{}::int8", extent.leaf));
      }
    }

    if (extent.by_hash) {
      if (key.empty()) key = columns_;
      from_where_ += fmt::format(" AND (hashtext({}) & 2147483647) % {} = {}", as_one_text(key),
                                 extent.ranges(), index);
      return;
    }
    const std::uint64_t first = index * extent.pages_per_range;
    const std::uint64_t end = std::min(first + extent.pages_per_range, extent.pages);
    from_where_ += fmt::format(" AND ctid >= '({},0)'", first);
    if (extent.leaf != 0 || end < extent.pages)
      from_where_ += fmt::format(" AND ctid < '({},0)'", end);
  }

  // For the transaction in which the others run.
  [[nodiscard]] std::string settings() const {
    // The planner would read a small table whole for each of its ranges of pages.
    return fmt::format("{}SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL {}", lock_,
                       extent_.by_hash ? "statement_timeout = 0" : "enable_seqscan = off");
  }
  // A scan of the whole leaf takes as long as the leaf's size calls for.
  [[nodiscard]] Connection::Patience patience() const {
    return extent_.by_hash ? [] {} : Connection::Patience();
  }

  [[nodiscard]] std::string rows() const {
    return fmt::format("SELECT {} {}", fmt::join(values_, ", "), from_where_);
  }
  // Gives a row for each column, for BinaryRowReader::make.
  // The outer join makes a row of NULLs with the columns' present types.
  [[nodiscard]] std::string type_functions() const {
    std::vector<std::string> names;
    std::vector<std::string> types;
    types.reserve(values_.size());
    for (std::size_t at = 0; at < values_.size(); ++at) {
      types.push_back(fmt::format("pg_typeof(r.{})", names.emplace_back(fmt::format("c{}", at))));
    }
    return fmt::format(
        "SELECT (SELECT typoutput || ' ' || typsend FROM pg_type WHERE oid = type) "
        "FROM unnest((SELECT ARRAY[{}] FROM (SELECT) one LEFT JOIN ({} LIMIT 0) r({}) ON true)) "
        "WITH ORDINALITY types(type, place) ORDER BY place",
        fmt::join(types, ", "), rows(), fmt::join(names, ", "));
  }

 private:
  Extent extent_;
  std::string lock_;
  // One for each of the request's columns, and those of them that the source has.
  std::vector<std::string> values_;
  std::vector<std::string> columns_;
  std::string from_where_;
};

// Copies a range in the format that suits its columns.
class RangeReader {
 public:
  RangeReader(Connection& connection, const CopyRequest& request)
      : connection_(connection), request_(request) {}

  // Gives `take` the messages of the COPY. Where they may be another table's, it calls `discard`
  // and starts over. None if the leaf was rewritten or dropped.
  std::optional<TableAccess::AfterRead> read(const Extent& extent, std::uint64_t index,
                                             const CopyRowBuffer::Visit& take,
                                             const std::function<void()>& discard) {
    const RowSource source{request_.table, extent.leaf, request_.filtered_by};
    std::optional<TableAccess> access;
    if (extent.access) access = *extent.access;
    for (ReadTries tries;; discard(), access.reset()) {
      if (!access) access = TableAccess::find(connection_, source);
      if (!access) return std::nullopt;
      try {
        const TableAccess::AfterRead after = try_read(*access, extent, index, take);
        if (extent.file != 0 && after.file != extent.file) return std::nullopt;
        if (after.current) return after;
      } catch (const Error& error) {
        if (tries.waits_out(error)) continue;
        if (connection_.broken() || access->is_current(connection_)) {
          if (!request_.hashed.empty()) throw_unquoted(error);
          throw;
        }
      }
      tries.outdated();
    }
  }

  // Adds the rows of messages from `read`.
  void add(CopyRows lines, RowBatch& rows) {
    if (!hasher_) return parse(lines, rows);
    plain_.clear();
    parse(lines, plain_);
    for (std::size_t row = 0; row < plain_.rows(); ++row) add_hashed(row, rows);
  }

  // Of the rows that have been added; 0 unless the leaf is summed.
  [[nodiscard]] Checksum checksum() const { return checksum_; }

 private:
  void parse(CopyRows lines, RowBatch& rows) {
    const Charset* charset = connection_.charset();
    const bool converts = charset != nullptr || !request_.hashed.empty();
    as_sent_.clear();
    RowBatch& parsed = converts ? as_sent_ : rows;
    if (binary_) {
      binary_->add(lines, request_.version, parsed);
    } else {
      for (const auto line : lines) add_copy_line(line, request_.version, parsed, scratch_);
    }
    if (converts) add_converted(charset, request_, as_sent_, rows);
  }

  void add_hashed(std::size_t row, RowBatch& rows) {
    const TableSpec& spec = *request_.spec;
    const std::size_t first = spec.has_child_column() ? 1 : 0;
    const std::size_t made_up = spec.columns.size() - plain_.width();
    for (std::size_t at = first; at < plain_.width(); ++at) {
      hasher_->add(spec.columns[at + made_up], plain_.cell(row, at));
    }
    const RowIdentity identity{false, hasher_->finish(), request_.version.commit, next_row_++};
    checksum_ += identity.hash.checksum();
    rows.add_row(request_.version, false);
    if (first != 0) rows.add(plain_.cell(row, 0));
    if (made_up != 0) identity.add_to(rows, with_removals_);
    for (std::size_t at = first; at < plain_.width(); ++at) rows.add(plain_.cell(row, at));
  }

  TableAccess::AfterRead try_read(const TableAccess& access, const Extent& extent,
                                  std::uint64_t index, const CopyRowBuffer::Visit& take) {
    checksum_ = 0;
    next_row_ = request_.first_row;
    if (!hasher_ && (request_.spec->keyless() || request_.summed.contains(extent.leaf))) {
      hasher_.emplace();
    }
    const RangeQuery range(request_, access, extent, index);
    const bool one_snapshot = !request_.snapshot.empty();
    std::string begin = fmt::format("BEGIN READ ONLY, ISOLATION LEVEL {}; ",
                                    one_snapshot ? "REPEATABLE READ" : "READ COMMITTED");
    if (!request_.snapshot.empty()) {
      begin += "SET TRANSACTION SNAPSHOT " + quote_literal(request_.snapshot) + "; ";
    }
    Transaction transaction(connection_);
    // The query for the types locks the table, so they stay as they are until the transaction ends.
    // A hash is of the text that the stream would have.
    const bool binary = !hasher_ && BinaryRowReader::suits(request_.columns);
    std::vector<std::string> functions;
    for (const Row& row : connection_.query(begin + range.settings() +
                                            (binary ? "; " + range.type_functions() : ""))) {
      functions.push_back(row.text(0));
    }
    binary_ = binary ? BinaryRowReader::make(request_.columns, functions) : std::nullopt;
    connection_.start_copy(
        fmt::format("COPY ({}) TO STDOUT{}", range.rows(), binary_ ? " (FORMAT binary)" : ""),
        range.patience());
    const auto check_and_take = [&](CopyRows lines) {
      std::size_t largest = 0;
      for (const std::string_view line : lines) largest = std::max(largest, line.size());
      if (largest > request_.max_row_size) {
        throw Error(Fault::kRejected, large_row(largest, request_.max_row_size));
      }
      take(lines);
    };
    connection_.drain_copy(check_and_take, range.patience());

    // Asked while the COPY's lock is held. Then DDL that has queued behind it does not cost the
    // range, and a rewrite, which hides every row from an older snapshot, shows.
    TableAccess::AfterRead after = access.after_read(connection_);
    transaction.commit();
    if (one_snapshot) after.current = access.is_current(connection_);
    return after;
  }

  Connection& connection_;
  const CopyRequest& request_;
  std::optional<BinaryRowReader> binary_;
  std::string scratch_;
  RowBatch as_sent_{request_.columns.size()};
  // For rows that are summed or have no key.
  std::optional<RowHasher> hasher_;
  const bool with_removals_ = request_.spec->has_removals();
  RowBatch plain_{request_.columns.size()};
  Checksum checksum_ = 0;
  std::uint64_t next_row_ = 0;
};

void hash_ranges(Extent& extent) {
  extent.by_hash = true;
  extent.pages = std::max<std::uint64_t>(extent.pages, 1);
  extent.pages_per_range =
      std::max(extent.pages_per_range, (extent.pages + kMostHashRanges - 1) / kMostHashRanges);
}

std::optional<Extent> measure_pages(Connection& connection, Oid leaf, std::size_t rows_per_range) {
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

}  // namespace

std::optional<Extent> measure(Connection& connection, const CopyRequest& request, Oid leaf,
                              std::size_t rows_per_range) {
  const auto access = TableAccess::find(connection, {request.table, leaf, request.filtered_by});
  std::optional<Extent> extent = measure_pages(connection, leaf, rows_per_range);
  if (!access || !extent) return std::nullopt;
  // An extension may keep a leaf's rows elsewhere, and then they have no ctid.
  if (!access->has_pages || request.opaque.contains(leaf) ||
      request.with_equal_keys.contains(leaf)) {
    hash_ranges(*extent);
  }
  if (leaf == request.table && extent->ranges() == 1) {
    extent->access = std::make_shared<TableAccess>(*access);
  }
  return extent;
}

Extent whole_table(std::span<const Extent> leaves) {
  Extent whole{.pages = 1};
  std::uint64_t ranges = 0;
  for (const Extent& leaf : leaves) {
    whole.pages = std::max(whole.pages, leaf.pages);
    ranges += leaf.ranges();
  }
  ranges = std::max<std::uint64_t>(ranges, 1);
  whole.pages_per_range = (whole.pages + ranges - 1) / ranges;
  if (std::ranges::any_of(leaves, &Extent::by_hash)) hash_ranges(whole);
  return whole;
}

Checksum sum_rows(Connection& connection, const CopyRequest& request, std::size_t rows_per_range) {
  // Here, rows with the same key need not be read together.
  CopyRequest plain = request;
  plain.with_equal_keys.clear();
  Checksum sum = 0;
  RowBatch rows(request.spec->columns.size());
  for (const Oid leaf : request.summed) {
    const std::optional<Extent> extent = measure(connection, plain, leaf, rows_per_range);
    for (std::uint64_t index = 0; extent && index < extent->ranges(); ++index) {
      RangeReader reader(connection, plain);
      const auto take = [&](CopyRows lines) {
        reader.add(lines, rows);
        rows.clear();
      };
      if (reader.read(*extent, index, take, [] {})) sum += reader.checksum();
    }
  }
  return sum;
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

std::optional<Checksum> copy_range(Connection& connection, const CopyRequest& request,
                                   const Extent& extent, std::uint64_t index,
                                   SpoolSpace& spool_space, const RangeSink& sink) {
  std::optional<Spool> overflow(spool_space);
  RangeReader reader(connection, request);
  bool has_rows = false;
  const auto add = [&](CopyRows lines) {
    RowBatch* const rows = sink.room();
    if (rows == nullptr) return false;
    reader.add(lines, *rows);
    has_rows = has_rows || !rows->empty();
    return true;
  };
  const auto take = [&](CopyRows lines) {
    if (add(lines)) return;
    for (const std::string_view line : lines) overflow->append(0, line);
  };
  const auto read = reader.read(extent, index, take, [&] {
    overflow.emplace(spool_space);
    sink.discard();
  });
  if (!read) return std::nullopt;
  if (!has_rows) return reader.checksum();

  const Lsn end = read->log_end;
  const Lsn durable = read->log_durable >= end ? end : make_durable(connection, end);
  overflow->replay([&](std::uint64_t, std::string_view line) {
    while (!add({&line, 1})) sink.store(durable);
  });
  sink.store(durable);
  return reader.checksum();
}

bool scan_range(Connection& connection, const CopyRequest& request, const Extent& extent,
                std::uint64_t index, const std::function<void(const RowBatch&)>& visit) {
  // Small enough to stay in the processor's cache.
  constexpr std::size_t kScanBytes = std::size_t{128} << 10;
  RowBatch rows(request.columns.size());
  RangeReader reader(connection, request);
  const auto take = [&](CopyRows lines) {
    reader.add(lines, rows);
    if (rows.bytes() < kScanBytes) return;
    visit(rows);
    rows.clear();
  };
  const auto read = reader.read(extent, index, take, [&] { rows.clear(); });
  visit(rows);
  return read.has_value();
}

}  // namespace walferry::postgres
