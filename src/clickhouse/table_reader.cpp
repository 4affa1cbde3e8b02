#include "clickhouse/table_reader.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/each_of.h"
#include "base/error.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/design.h"
#include "clickhouse/ddl/exact_column.h"
#include "clickhouse/ddl/final_settings.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/encoding/binary.h"
#include "clickhouse/encoding/collection.h"
#include "clickhouse/encoding/digest.h"
#include "clickhouse/history/names.h"

namespace walferry::clickhouse {
namespace {

// Takes a value in the RowBinary format, and gives it as PostgreSQL input text.
std::optional<std::string> take_value(const Codec& codec, std::string_view& in) {
  const StoredType& type = codec.type();
  const std::uint64_t count = type.array ? take_length(in).value_or(0) : 1;
  std::vector<std::optional<std::string>> parts;
  for (std::uint64_t at = 0; at < count; ++at) {
    if (type.map) parts.emplace_back(take_string(in));
    const Cell flag = take_bytes(in, type.nullable ? 1 : 0);
    if (!flag) break;
    if (type.nullable && flag->front() != 0) {
      parts.emplace_back();
      continue;
    }
    const Cell bytes = type.width() == 0 ? take_string(in) : take_bytes(in, type.width());
    if (!bytes) break;
    parts.emplace_back(codec.decode(*bytes));
  }
  return type.array ? format_collection(codec, parts) : std::move(parts.at(0));
}

// The same for all of a column's fields.
std::optional<std::string> take_text(const Codec& codec, std::string_view& in) {
  auto value = codec.type().family == Family::kJson ? std::nullopt : take_value(codec, in);
  if (!codec.keeps_exact() || take_bytes(in, 1) != std::string_view("\0", 1)) return value;
  const std::string_view exact = take_string(in).value_or("");
  if (codec.type().array && exact == kExactNull) return std::nullopt;
  return std::string(exact);
}

// Holds for the column's values in `rows`. Empty where IN might not find a value that is there.
std::string value_condition(const TableTarget& target, const RowBatch& rows, std::size_t column) {
  constexpr std::array kComparable = {Family::kInt,  Family::kUInt,    Family::kString,
                                      Family::kUuid, Family::kDecimal, Family::kDateTime64};
  const Codec& codec = target.codecs()[column];
  const StoredType type = codec.type().plain();
  if (type.nullable || type.array || std::ranges::count(kComparable, type.family) == 0) return {};
  std::vector<std::string> literals;
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    std::string encoded;
    static_cast<void>(encode_cell(codec, rows.cell(row, column), encoded));
    std::string_view bytes = encoded;
    if (type.width() == 0) bytes = take_string(bytes).value_or("");
    literals.push_back("'" + values::format_bytes(bytes).substr(2) + "'");
  }
  return fmt::format("{} IN (SELECT reinterpret(unhex(arrayJoin([{}])), {}))",
                     identifier(target.spec().columns[column].name), join(literals),
                     literal(type.text()));
}

// Holds for the target's rows with the keys in `only`, and perhaps for others of its rows.
std::string rows_with_keys(const TableTarget& target, const RowBatch* only) {
  // Under the server's usual max_query_size.
  constexpr std::size_t kLongest = std::size_t{200} << 10;
  std::string all = own_rows(target.spec());
  if (only == nullptr || only->empty() || only->text_bytes() > kLongest) return all;
  for (const std::size_t column : target.spec().key) {
    const std::string condition = value_condition(target, *only, column);
    if (!condition.empty() && all.size() + condition.size() <= kLongest) all += " AND " + condition;
  }
  return all;
}

// The cast fixes the value's bytes, even if another member has widened the column meanwhile.
std::string field_expression(const TableTarget& target, Field field) {
  const std::string& name = target.spec().columns[field.column].name;
  if (field.exact) return exact_text(name);
  // A pipe gives a host's address its full mask if it loads the row, and not if it streams it.
  const Column& column = target.spec().columns[field.column];
  const StoredType& type = target.codecs()[field.column].type();
  if (target.spec().pipe_types && column.type.name == "inet" && !column.locates &&
      type.family == Family::kString) {
    return fmt::format(R"(CAST(replaceRegexpOne({}, '^([0-9.]+)/32$|/128$', '\\1') AS {}))",
                       identifier(name), type.plain().text());
  }
  return fmt::format("CAST({} AS {})", identifier(name),
                     target.codecs()[field.column].type().plain().text());
}

// What `decode_row` reads. It starts with a NUL, which tells it from the text of an error that ends
// the answer.
std::string row_expression(const TableTarget& target, bool keys_only) {
  std::vector<std::string> values = {"''", std::string(kVersion)};
  for (std::size_t at = 0; at < target.codecs().size(); ++at) {
    if (keys_only && !target.spec().columns[at].locates) continue;
    for (const Field field : fields_of(target, {at})) {
      values.push_back(field_expression(target, field));
    }
  }
  return "formatRow('RowBinary', " + join(values) + ")";
}

RowBatch decode_row(const TableTarget& target, std::string_view row, bool keys_only) {
  row.remove_prefix(1);
  RowBatch decoded(target.codecs().size());
  const auto change = get_raw<Lsn>(take_bytes(row, sizeof(Lsn)).value_or(""));
  decoded.add_row({get_raw<Lsn>(take_bytes(row, sizeof(Lsn)).value_or("")), change}, false);
  for (std::size_t at = 0; at < decoded.width(); ++at) {
    const bool sent = !keys_only || target.spec().columns[at].locates;
    decoded.add(sent ? take_text(target.codecs()[at], row) : std::nullopt);
  }
  return decoded;
}

void read_rows(Cluster& cluster, const TableTarget& target, const std::string& query,
               bool keys_only, const BatchVisitor& visit, Settings settings = {}) {
  std::string pending;
  const auto take = [&](std::string_view piece) {
    pending += piece;
    std::string_view rest = pending;
    for (std::string_view after = rest; const auto row = take_string(after); rest = after) {
      if (!row->starts_with('\0')) break;
      visit(decode_row(target, *row, keys_only));
    }
    pending.erase(0, pending.size() - rest.size());
  };
  settings.emplace_back("max_query_size", kLongestStatement);
  // In several steps, 25.8 can fail on an IN with "column with this name already exists".
  settings.emplace_back("enable_multiple_prewhere_read_steps", "0");
  const std::string end = cluster.entry().stream(query, take, std::move(settings));
  if (!pending.empty()) cluster.entry().fail_incomplete(end);
}

// For FROM: the latest version of at least those keys that are `within`.
std::string latest_keys(const Cluster& cluster, const TableTarget& target,
                        const std::string& within) {
  if (target.spec().history == 0) return cluster.across_shards(target.table()) + " FINAL";
  // A key's own text is in the map, where the column cannot hold it.
  const std::string exact =
      target.keeps_exact() ? fmt::format(", argMax(_walferry_rows.{0}, _walferry_rows.{1}) AS {0}",
                                         kExactColumn, kVersion)
                           : "";
  return fmt::format(
      "(SELECT {0}, max(_walferry_rows.{1}) AS {1}, argMax(_walferry_rows.{2}, _walferry_rows.{1}) "
      "AS {2}{3} FROM {4} AS _walferry_rows WHERE {5} AND {6} IN ({7}, {8}) GROUP BY {0})",
      identifiers(key_names(target.spec())), kVersion, kIsDeleted, exact,
      identifier(target.table()), within, history::kUntil, history::kUnsealed, history::kOpen);
}

// Whether the stored values are equal, or also `ordered`, just where the source's are.
bool compares_alike(const Column& column, const StoredType& stored, bool ordered) {
  constexpr std::array kOrdered = {Kind::kBool, Kind::kInt16, Kind::kInt32,     Kind::kInt64,
                                   Kind::kUuid, Kind::kDate,  Kind::kTimestamp, Kind::kTimestampTz};
  if (column.type.array || !column.type_override.empty()) return false;
  // The order of text depends on its collation.
  if (column.type.kind == Kind::kText) return !ordered && stored.family == Family::kString;
  return stored.family != Family::kString && std::ranges::count(kOrdered, column.type.kind) != 0;
}

}  // namespace

void scan(Cluster& cluster, const TableTarget& target, const RowBatch* only,
          const RowVisitor& visit) {
  const auto columns = each_of(fields_of(target, key_first(target.spec())), [&](Field field) {
    const std::string value = field_expression(target, field);
    const bool array = !field.exact && target.codecs()[field.column].type().array;
    return array ? "formatRow('RowBinary', " + value + ")" : value;
  });
  const std::string query =
      fmt::format("SELECT {} FROM {} WHERE {} FORMAT Native", join(columns),
                  identifier(current_view(target.spec().name)), rows_with_keys(target, only));
  // A block's keys are held in memory.
  const Settings settings = {{"max_block_size", "16384"},
                             {"max_query_size", kLongestStatement},
                             {"output_format_native_encode_types_in_binary_format", "0"}};
  cluster.await_rows(target.table());
  std::string end;
  const auto stream = [&](const Sink& sink) {
    end = cluster.entry().stream(query, sink, settings);
  };
  if (!digest_blocks(target, visit, stream)) cluster.entry().fail_incomplete(end);
}

std::uint64_t count_exact(Cluster& cluster, const TableTarget& target) {
  if (!target.keeps_exact()) return 0;
  cluster.await_rows(target.table());
  const std::vector<Row> sums = cluster.entry().select(
      fmt::format("SELECT toString(sum(length({}))) FROM {} WHERE {}", kExactColumn,
                  identifier(current_view(target.spec().name)), own_rows(target.spec())));
  return sums.empty() ? 0 : values::parse_number<std::uint64_t>(sums[0].at(0)).value_or(0);
}

void read_latest(Cluster& cluster, const TableTarget& target, const RowBatch& keys, Version below,
                 const BatchVisitor& visit) {
  std::string filter = rows_with_keys(target, &keys);
  if (target.spec().history != 0) filter += " AND " + rows_below(target.spec(), below);
  cluster.read_pooled(target.table(), [&](const std::string& table, Settings settings) {
    // The versions are chosen first, so that only one large value is read for each key.
    const std::string query = fmt::format(
        "SELECT {1} FROM {2} WHERE {3} AND {4} = 0 AND ({5}, {0}) "
        "GLOBAL IN (SELECT {5}, max({0}) FROM {2} WHERE {3} GROUP BY {5}) FORMAT RowBinary",
        kVersion, row_expression(target, false), table, filter, kIsDeleted,
        identifiers(key_names(target.spec())));
    read_rows(cluster, target, query, false, visit, std::move(settings));
  });
}

void read_all(Cluster& cluster, const TableTarget& target, Version floor,
              const BatchVisitor& visit) {
  const TableName& table = target.table();
  // A table that does not replicate has some of its rows on each replica.
  const bool scattered =
      cluster.placement(table.space).can_lag() &&
      std::ranges::any_of(look_up(cluster.entry(), {table}).all,
                          [&](const Object& object) { return is_stranded(cluster, object); });
  const std::string query = fmt::format(
      "SELECT {} FROM {} FINAL WHERE {} AND {} = 0 AND {} >= {} SETTINGS {} FORMAT RowBinary",
      row_expression(target, false),
      scattered ? cluster.across_servers(table.space, table) : cluster.across_shards(table),
      own_rows(target.spec()), kIsDeleted, kVersion, literal(floor), final_settings(cluster));
  cluster.await_rows(table);
  read_rows(cluster, target, query, false, visit);
}

std::optional<std::string> bound_condition(const TableTarget& target, const KeyBound& bound) {
  const TableSpec& spec = target.spec();
  // Outside the key, a stored value may have been clamped.
  const auto at = std::ranges::find(
      spec.key, bound.column, [&](std::size_t position) { return spec.columns[position].id; });
  if (at == spec.key.end()) return std::nullopt;
  const Codec& codec = target.codecs()[*at];
  const std::string name = identifier(spec.columns[*at].name);
  bool exact = compares_alike(spec.columns[*at], codec.type(), bound.one_of.empty());
  const auto value = [&](const std::string& text) {
    const auto expression = exact_value(codec, text);
    exact = exact && expression;
    return expression.value_or("");
  };
  const std::vector<std::string> listed = each_of(bound.one_of, value);
  std::string condition =
      listed.empty() ? name + " IS NOT NULL" : fmt::format("{} IN ({})", name, join(listed));
  // ClickHouse orders UUIDs by their second half first. Their text is in PostgreSQL's order.
  const std::string_view order = codec.type().family == Family::kUuid ? "toString" : "";
  for (const auto& [limit, test] :
       {std::pair(bound.from, ">="), std::pair(bound.below, bound.closed ? "<=" : "<")}) {
    if (limit)
      condition += fmt::format(" AND {0}({1}) {2} {0}({3})", order, name, test, value(*limit));
  }
  return exact ? std::optional(condition) : std::nullopt;
}

void read_keys(Cluster& cluster, const TableTarget& target, std::span<const KeyBound> bounds,
               Version floor, Version below, const BatchVisitor& visit) {
  std::string within = own_rows(target.spec());
  for (const KeyBound& bound : bounds) within += " AND " + bound_condition(target, bound).value();
  const std::string query = fmt::format(
      "SELECT {0} FROM {1} WHERE {2} AND {3} = 0 AND {4} >= {5} AND {4} < {6} "
      "SETTINGS {7}, max_bytes_before_external_group_by = 268435456 FORMAT RowBinary",
      row_expression(target, true), latest_keys(cluster, target, within), within, kIsDeleted,
      kVersion, literal(floor), literal(below), final_settings(cluster));
  cluster.await_rows(target.table());
  read_rows(cluster, target, query, true, visit);
}

std::vector<std::string> key_texts(const TableTarget& target, std::string_view key) {
  return each_of(target.spec().key, [&](std::size_t column) {
    return take_text(target.codecs()[column], key).value_or("NULL");
  });
}

}  // namespace walferry::clickhouse
