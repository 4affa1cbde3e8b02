#include "clickhouse/ddl/design.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <set>

#include "base/each_of.h"
#include "base/error.h"
#include "clickhouse/encoding/binary.h"
#include "clickhouse/encoding/collection.h"
#include "model/expression.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

// MergeTree tables keep these for themselves.
constexpr std::array<std::string_view, 3> kServerColumns = {"_row_exists", "_block_number",
                                                            "_block_offset"};

// What the last two parts of a layout start with.
constexpr const char* kPartitionLabel = ", partition ";
constexpr const char* kHashKeyLabel = ", hash key ";

// Two changes to one key are ordered by their commits and by their own positions, so the sum of the
// two rises as `_version` does. A loaded row has no position of its own, and counts its commit's.
std::string peerdb_version() {
  return fmt::format(
      "toUInt64(bitShiftRight({0}, 64)) + if(toUInt64({0}) = 0, "
      "bitAnd(toUInt64(bitShiftRight({0}, 64)), {1}), toUInt64({0}))",
      kVersion, (std::uint64_t{1} << Version::kEpochShift) - 1);
}

// An adopted table keeps the pipe's columns as `adopt` has set them up. If it has to be made anew,
// its versions start from the clock, which the earlier ones never reached.
StoredColumns adopted_pipe_columns(StoredColumns present) {
  std::erase_if(present, [](const StoredColumn& column) {
    return column.comment != kOurColumn || !column.fill.starts_with("DEFAULT ");
  });
  if (!present.empty()) return present;
  return pipe_columns(std::chrono::system_clock::now().time_since_epoch() /
                      std::chrono::nanoseconds(1));
}

void add_trailing_columns(const TableSpec& spec, const StoredColumns& present,
                          StoredColumns& columns) {
  StoredColumns own = {own_column(kVersion, "UInt128"), own_column(kIsDeleted, "UInt8"),
                       own_column(kSyncedAt, "DateTime64(6, 'UTC')", "now64(6)")};
  if (spec.pipe_types) {
    std::ranges::move(adopted_pipe_columns(present), std::back_inserter(columns));
    // That keeps them out of SELECT *, which gives what it gave under the pipe.
    own[0].fill = own[1].fill = "MATERIALIZED 0";
    own[2].fill = "MATERIALIZED now64(6)";
  }
  std::ranges::move(own, std::back_inserter(columns));
  for (std::size_t position = 0; position < spec.columns.size(); ++position) {
    if (!keeps_exact(spec, position)) continue;
    columns.push_back(exact_column());
    break;
  }
  if (!spec.clickpipes_columns) return;
  columns.push_back(own_column(kPipeVersion, "UInt64", peerdb_version()));
  columns.push_back(own_column("_peerdb_is_deleted", "UInt8", kIsDeleted));
  columns.push_back(own_column("_peerdb_synced_at", "DateTime64(9)", kSyncedAt));
}

std::vector<std::string> names_at(const TableSpec& spec, const std::vector<std::size_t>& at) {
  std::vector<std::string> names;
  if (spec.record_source) names.emplace_back(kRecordSource);
  for (const std::size_t position : at) names.push_back(spec.columns[position].name);
  return names;
}

StoredType column_type(const TableSpec& spec, std::size_t position, const Features& features) {
  StoredType type = choose_type(spec, position, features);
  if (!spec.record_source) return type;
  const Column& column = spec.columns[position];
  if (column.locates) return column.type_override.empty() ? roomy(type) : type;
  // Any member may come to lack the column.
  if (!type.array) type.nullable = true;
  return type;
}

bool passes_for_subcolumn(std::string_view name, const StoredColumns& columns,
                          const Features& features) {
  const std::size_t dot = name.rfind('.');
  const StoredColumn* whole =
      dot == name.npos ? nullptr : find_column(columns, name.substr(0, dot));
  if (whole == nullptr) return false;
  const std::string_view part = name.substr(dot + 1);
  if (part == "keys" || part == "values") return whole->type.starts_with("Map");
  return (part == "null" || part == "size0") && !features.subcolumn_names;
}

void check_names(const TableSpec& spec, const StoredColumns& columns, const Features& features) {
  std::set<std::string_view> taken(kServerColumns.begin(), kServerColumns.end());
  std::set<std::string_view> nests;
  for (const StoredColumn& column : columns) {
    const auto refuse = [&](std::string_view why) {
      fail(Fault::kConfig,
           "{}: the column name \"{}\" {}; give the source's column another with column_names = "
           "{{ \"{}\" = \"...\" }}, or list it in exclude_columns",
           spec.name.text(), column.name, why, column.name);
    };
    if (!taken.insert(column.name).second) refuse("is taken by walferry or by ClickHouse");
    if (passes_for_subcolumn(column.name, columns, features)) {
      refuse("is what this release of ClickHouse calls a part of another column");
    }
    const std::size_t dot = column.name.find('.');
    if (column.type.starts_with("Array") && dot != std::string::npos &&
        !nests.insert(std::string_view(column.name).substr(0, dot)).second) {
      refuse("makes ClickHouse take two arrays for one Nested column");
    }
  }
}

std::string value_expression(const Codec& codec, std::string_view bytes) {
  StoredType bare = codec.type().plain();
  bare.nullable = bare.array = bare.map = false;
  if (bare.family == Family::kString) return literal(take_string(bytes).value_or(""));
  if (bare.family == Family::kEnum) return literal(codec.decode(bytes));
  // As text, a float could be read back inexactly, and a moment in the column's zone.
  if (bare.family == Family::kFloat || bare.family == Family::kDateTime64) {
    return fmt::format("reinterpret(unhex('{}'), {})", values::format_bytes(bytes).substr(2),
                       literal(bare.text()));
  }
  // A reader whose profile has no Time64 can call this function, and cannot cast.
  if (bare.family == Family::kTime64) {
    return fmt::format("toTime64({}, {})", literal(codec.decode(bytes)), bare.scale);
  }
  return fmt::format("CAST({} AS {})", literal(codec.decode_plain(bytes)), bare.text());
}

// As exact_value, for an Array or a Map. Empty if it has no entries.
std::optional<std::string> exact_collection(const Codec& codec, std::string_view text) {
  Collection collection;
  if (collection.split(codec, text) != Loss::kNone) return std::nullopt;
  if (collection.size() == 0) return "";
  std::vector<std::string> parts;
  for (std::size_t at = 0; at < collection.size(); ++at) {
    if (codec.type().map) parts.push_back(literal(collection.key(at)));
    const Cell cell = collection.value(at);
    const auto value = cell ? exact_value(codec, *cell) : std::nullopt;
    if (cell ? !value : !codec.type().nullable) return std::nullopt;
    parts.push_back(value.value_or("NULL"));
  }
  return codec.type().map ? "map(" + join(parts) + ")" : "[" + join(parts) + "]";
}

StoredColumn hash_key_column(const TableSpec& spec, const Design& design) {
  std::vector<std::string> parts;
  if (spec.record_source) parts.push_back(identifier(kRecordSource));
  const TableSpec visible = visible_part(spec);
  for (const std::size_t at : visible.key) {
    const auto column = std::ranges::find(spec.columns, visible.columns[at].id, &Column::id);
    parts.push_back(hashed(identifier(column->name), design.types[column - spec.columns.begin()]));
  }
  return own_column(spec.hash_key, "UInt64", "cityHash64(" + join(parts) + ")");
}

}  // namespace

std::string StoredColumn::definition() const {
  std::string text = identifier(name) + " " + type;
  if (!fill.empty()) text += " " + fill;
  if (!comment.empty()) text += " COMMENT " + literal(comment);
  return text;
}

// A view takes every column from its query. The clause only keeps this one out of SELECT *.
std::string StoredColumn::view_definition() const {
  return identifier(name) + " " + type + (is_exact() ? " MATERIALIZED map()" : "");
}

const StoredColumn* find_column(const StoredColumns& columns, std::string_view name) {
  const auto found = std::ranges::find(columns, name, &StoredColumn::name);
  return found == columns.end() ? nullptr : &*found;
}

StoredColumn own_column(std::string_view name, std::string type, std::string_view value) {
  return {std::string(name), std::move(type), value.empty() ? "" : fmt::format("DEFAULT {}", value),
          std::string(kOurColumn)};
}

StoredColumns pipe_columns(std::uint64_t base) {
  // A row that the pipe wrote has no commit, and keeps its version if it is carried elsewhere.
  const std::string version = fmt::format(
      "if(bitShiftRight({0}, 64) = 0, toUInt64({0}), {1} + {2})", kVersion, base, peerdb_version());
  return {own_column("_peerdb_synced_at", "DateTime64(9)", "now64(9)"),
          own_column("_peerdb_is_deleted", "UInt8", kIsDeleted),
          own_column(kPipeVersion, "UInt64", version)};
}

StoredColumn exact_column() {
  return own_column(kExactColumn, std::string(kExactType));
}

std::optional<StoredType> type_like(const StoredType& stored, const TableSpec& spec,
                                    std::size_t position) {
  if (spec.pipe_types && spec.columns[position].type_override.empty()) {
    return pipe_column_type(spec.columns[position].type, stored, column_type(spec, position, {}));
  }
  for (const bool time_type : {true, false}) {
    StoredType type = column_type(spec, position, {.time_type = time_type});
    if (type.family == stored.family && type.array == stored.array) return type;
  }
  // A unified table is never replaced, so its sort key cannot take up native types.
  if (spec.native_types && spec.record_source && spec.columns[position].locates) {
    return type_like(stored, text_typed(spec), position);
  }
  return std::nullopt;
}

Design design_table(const TableSpec& spec, const Features& features, const StoredColumns& present) {
  Design design{.order = order_names(spec), .partition_by = spec.partition_by};
  const std::string key = identifiers(key_names(spec));
  if (spec.record_source) {
    design.columns.push_back(own_column(kRecordSource, "LowCardinality(String)"));
    // The server reads whole granules, which by default would hold many small members' rows.
    design.settings = {"index_granularity = 1024"};
  }
  for (std::size_t position = 0; position < spec.columns.size(); ++position) {
    const Column& column = spec.columns[position];
    const StoredColumn* namesake = find_column(present, column.name);
    const auto stored = namesake != nullptr ? parse_type(namesake->type) : std::nullopt;
    const std::string note = chosen_note(column);
    const bool chosen = stored && column.type_override.empty() && namesake->comment.ends_with(note);
    const auto kept = stored && !chosen ? type_like(*stored, spec, position) : stored;
    const StoredType& type =
        design.types.emplace_back(kept ? *kept : column_type(spec, position, features));
    // A pipe's timestamps name no zone, and so are shown in the server's.
    const bool as_written = spec.pipe_types && stored == type;
    design.columns.push_back(
        {.name = column.name,
         .type = as_written ? namesake->type : type.text(),
         .comment = fmt::format("{} column {}{}", kOurColumn, column.id, chosen ? note : "")});
    if (!column.hashed.empty()) (design.columns.back().comment += kHashedBy) += column.hashed;
    if (column.locates && type.nullable) design.nullable_order = true;
  }
  if (!spec.hash_key.empty()) {
    design.columns.insert(design.columns.end() - std::ssize(spec.columns),
                          hash_key_column(spec, design));
  }
  add_trailing_columns(spec, present, design.columns);
  check_names(spec, design.columns, features);

  design.layout = "key (" + key + ")";
  if (design.order != key_names(spec))
    design.layout += ", order (" + identifiers(design.order) + ")";
  if (!spec.partition_by.empty()) design.layout += kPartitionLabel + spec.partition_by;
  if (!spec.hash_key.empty()) design.layout += kHashKeyLabel + identifier(spec.hash_key);
  return design;
}

bool is_in_layout(std::string_view layout, const std::string& name) {
  layout = layout.substr(0, layout.rfind(kHashKeyLabel));
  // The columns before the label are quoted. After it is an expression, as the user wrote it.
  const auto [before, after] = std::ranges::search(layout, std::string_view(kPartitionLabel));
  return std::string_view(layout.begin(), before).find(identifier(name)) != std::string::npos ||
         std::ranges::count(names_in({after, layout.end()}), name) != 0;
}

std::string chosen_note(const Column& column) {
  return ", as chosen for " + column.type.name;
}

Design in_order_of(Design design, const StoredColumns& present) {
  for (const StoredColumn& column : present) {
    const bool plain = column.fill.empty() && !column.comment.starts_with(kOurColumn);
    if (plain && find_column(design.columns, column.name) == nullptr)
      design.columns.push_back(column);
  }
  std::ranges::stable_sort(design.columns, {}, [&](const StoredColumn& column) {
    return std::ranges::find(present, column.name, &StoredColumn::name) - present.begin();
  });
  return design;
}

std::vector<std::string> column_names(const TableSpec& spec) {
  return each_of(spec.columns, &Column::name);
}

std::vector<std::string> key_names(const TableSpec& spec) {
  return names_at(spec, spec.key);
}

std::vector<std::string> order_names(const TableSpec& spec) {
  return names_at(spec, spec.order_by.empty() ? spec.key : spec.order_by);
}

std::string own_rows(const TableSpec& spec) {
  if (!spec.record_source) return "1";
  return fmt::format("{} = {}", kRecordSource, literal(*spec.record_source));
}

std::string rows_below(const TableSpec& spec, Version version) {
  return fmt::format("{} AND {} < {}", own_rows(spec), kVersion, literal(version));
}

std::string shard_expression(const std::vector<std::string>& key) {
  // A removal and the row that it cancels are deleted in one write, which must go to one shard.
  const std::string hash(hidden_name(kHashColumn));
  const bool by_hash = std::ranges::count(key, hash) != 0;
  return "ifNull(cityHash64(" + identifiers(by_hash ? std::vector{hash} : key) + "), 0)";
}

StoredType roomy(StoredType type) {
  if (type.family == Family::kInt || (type.family == Family::kUInt && type.bits < 64)) {
    type.family = Family::kInt;
    type.bits = 64;
  }
  if (type.family == Family::kDecimal) type.precision = std::max(type.precision, 38);
  return type;
}

std::string converted(const std::string& value, const StoredType& to) {
  if (to.family != Family::kEnum) return fmt::format("CAST({} AS {})", value, to.text());
  const StoredType as_text{.nullable = to.nullable, .array = to.array};
  return fmt::format("CAST(CAST({} AS {}) AS {})", value, as_text.text(), to.text());
}

std::string hashed(const std::string& value, const StoredType& type) {
  return type.family == Family::kEnum ? "toString(" + value + ")" : value;
}

bool serves(std::string_view actual, std::string_view wanted) {
  auto have = parse_type(actual);
  const auto want = parse_type(wanted);
  if (!have || !want) return actual == wanted;
  if (!want->nullable) have->nullable = false;
  std::set<std::string_view> names;
  for (const Label& label : want->labels) names.insert(label.name);
  std::erase_if(have->labels, [&](const Label& label) { return !names.contains(label.name); });
  if (std::ranges::equal(have->labels, want->labels, {}, &Label::name, &Label::name)) {
    have->labels = want->labels;
  }
  return have->plain() == want->plain();
}

bool holds_all_of(std::string_view actual, std::string_view wanted) {
  const auto have = parse_type(actual);
  const auto want = parse_type(wanted);
  return serves(actual, wanted) || (have && want && widen(*have, *want) == have);
}

bool misnumbered(const StoredColumn& present, const StoredColumn& wanted,
                 const StoredColumns& actual) {
  if (present.comment.empty()) return !made_by_user(actual);
  return present.comment.starts_with(kOurColumn) && present.comment != wanted.comment;
}

bool made_by_user(const StoredColumns& actual) {
  const StoredColumn* version = find_column(actual, kVersion);
  return version == nullptr || version->comment != kOurColumn;
}

std::string describe_misfit(const StoredColumns& actual, const Design& design) {
  for (const StoredColumn& wanted : design.columns) {
    const StoredColumn* found = find_column(actual, wanted.name);
    if (found == nullptr) return fmt::format("it lacks the column {} {}", wanted.name, wanted.type);
    if (!serves(found->type, wanted.type)) {
      return fmt::format("its column {} is {}, not {}", wanted.name, found->type, wanted.type);
    }
    if ((!wanted.fill.empty() && found->fill.empty()) ||
        (!found->fill.empty() && !found->fill.starts_with("DEFAULT") &&
         found->fill != wanted.fill)) {
      return fmt::format("its column {} should be {} {}", wanted.name, wanted.type, wanted.fill);
    }
  }
  for (const StoredColumn& column : actual) {
    if (column.comment.starts_with(kOurColumn) && !column.is_old_name() && !column.is_exact() &&
        find_column(design.columns, column.name) == nullptr) {
      return fmt::format("it has the extra column {}", column.name);
    }
  }
  return {};
}

std::optional<std::string> exact_value(const Codec& codec, std::string_view text) {
  std::string bytes;
  if (codec.encode(text, bytes) != Loss::kNone) return std::nullopt;
  return value_expression(codec, bytes);
}

std::optional<Backfill> backfill_of(const Column& column, const Codec& codec) {
  // A longer one would be read again with the table's definition by every query.
  constexpr std::size_t kLongest = 4096;
  const bool array = codec.type().array;
  if (!column.backfill) {
    if (!array) return Backfill{column.name};
    if (!codec.keeps_exact()) return std::nullopt;
    return Backfill{column.name, "", std::string(kExactNull)};
  }
  const std::string& text = *column.backfill;
  if (text.size() > kLongest || codec.pipe_form() == PipeForm::kClock) return std::nullopt;
  if (auto value = (array ? exact_collection : exact_value)(codec, text)) {
    return Backfill{column.name, std::move(*value)};
  }
  if (array || !codec.keeps_exact()) return std::nullopt;
  // As for the end of time. Any other stand-in is an everyday value, which a statement that lands
  // late could not tell from a newer row's own.
  std::string bytes;
  const Loss loss = codec.encode(text, bytes);
  if (loss != Loss::kInfinite && loss != Loss::kOutOfRange) return std::nullopt;
  return Backfill{column.name, value_expression(codec, bytes), text};
}

std::vector<std::string> describe_risks(const TableSpec& spec, const Design& design) {
  std::vector<std::string> notices;
  for (std::size_t position = 0; position < spec.columns.size(); ++position) {
    const Column& column = spec.columns[position];
    const bool in_key = std::ranges::count(spec.key, position) != 0;
    if (column.type_override.empty() || !can_lose(spec, position)) continue;
    if (!in_key && keeps_exact(spec, position)) continue;
    notices.push_back(fmt::format(
        "column \"{}\" ({}) is given the type {}, where a value that does not fit {}", column.name,
        column.type.name, design.types[position].text(),
        in_key ? "stops the table, as it is in the key; without that setting, every key is kept"
               : "is rounded, clamped or stored as NULL; after `walferry resync --retype` its "
                 "text is kept too"));
  }
  return notices;
}

std::vector<std::string> columns_that_gain(const TableSpec& spec, const Features& features) {
  const TableSpec before = text_typed(spec);
  std::vector<std::string> names;
  for (std::size_t at = 0; at < spec.columns.size(); ++at) {
    const StoredType type = choose_type(spec, at, features);
    const Form form = stored_form(spec, at);
    const bool respelled =
        form == Form::kPadded || form == Form::kGeometry || form == Form::kGeography;
    const bool fixed = spec.record_source && spec.columns[at].locates;
    if (!fixed && (respelled || type != choose_type(before, at, features))) {
      names.push_back(spec.columns[at].name);
    }
  }
  return names;
}

}  // namespace walferry::clickhouse
