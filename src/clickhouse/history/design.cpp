#include "clickhouse/history/design.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/each_of.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/exact_column.h"
#include "clickhouse/history/names.h"

namespace walferry::clickhouse::history {
namespace {

// The old table's column that has the values of `wanted`, or null. A source column's number is in
// its comment, and so is how it is hashed.
const StoredColumn* predecessor(const StoredColumn& wanted, const StoredColumns& old,
                                bool same_origin) {
  const auto found = std::ranges::find_if(old, [&](const StoredColumn& was) {
    return same_origin
               ? was.comment == wanted.comment
               : was.name == wanted.name && !was.is_old_name() && was.hashed() == wanted.hashed();
  });
  return found == old.end() ? nullptr : &*found;
}

// An expression for PostgreSQL's text of a value whose type `reads_back`. None if the column has
// not kept that.
std::optional<std::string> source_text(const StoredColumn& column, bool has_exact) {
  constexpr std::array kVerbatim = {Family::kString, Family::kInt, Family::kUuid, Family::kEnum};
  const std::optional<StoredType> type = parse_type(column.type);
  if (!type || type->array) return std::nullopt;
  std::string text = fmt::format("CAST(toString({}) AS Nullable(String))", identifier(column.name));
  if (type->family == Family::kDate32 ||
      (type->family == Family::kDateTime64 && type->scale == 0)) {
    text = fmt::format("substring({}, 1, 10)", text);
  } else if (std::ranges::count(kVerbatim, type->family) == 0) {
    return std::nullopt;
  }
  return has_exact ? fmt::format("ifNull({}, {})", exact_text(column.name), text) : text;
}

// The value of type `to` that `text` spells, or else NULL or the type's zero.
std::string parsed(const std::string& text, const StoredType& to) {
  std::string zero = fmt::format("defaultValueOfTypeName({})", literal(to.plain().text()));
  if (to.array || to.family == Family::kJson) return zero;
  StoredType bare = to.plain();
  bare.nullable = false;
  std::string value = fmt::format("accurateCastOrNull({}, {})", text, literal(bare.text()));
  if (to.family == Family::kEnum) {
    const auto labels = each_of(to.labels, [](const Label& label) { return literal(label.name); });
    value = fmt::format("CAST(if(has([{0}], {1}), {1}, NULL) AS Nullable({2}))", join(labels), text,
                        bare.text());
  }
  return fmt::format("ifNull({}, {})", value, zero);
}

class RebuildPlanner {
 public:
  RebuildPlanner(const TableSpec& spec, const Features& features, const Object& old)
      : spec_(spec),
        features_(features),
        old_(old),
        rebuild_{design_versions(spec, features, old.columns)} {}

  std::optional<Rebuild> plan(const std::set<ColumnId>& hashable) {
    Design& design = rebuild_.design;
    const bool same_origin = old_.marker.origin == std::to_string(spec_.history);
    const bool had_exact = std::ranges::any_of(old_.columns, &StoredColumn::is_exact);
    for (std::size_t at = 0; at < spec_.columns.size(); ++at) {
      const StoredColumn* was = predecessor(design.columns[at], old_.columns, same_origin);
      if (was != nullptr) {
        keep(at, *was);
      } else if (!(hashable.contains(spec_.columns[at].id) && hash(at, same_origin, had_exact)) &&
                 !add(at)) {
        return std::nullopt;
      }
    }
    salt_row_hashes();
    if (!design.has_exact() && (had_exact || !spelled_.empty())) {
      design.columns.push_back(exact_column());
    }
    for (std::size_t at = spec_.columns.size(); at < design.columns.size(); ++at) {
      const StoredColumn& own = design.columns[at];
      rebuild_.values.push_back(own.is_exact() ? exact_map(had_exact) : identifier(own.name));
    }
    rebuild_.needless = same_origin && old_.marker.layout == design.layout && has_same_columns();
    return std::move(rebuild_);
  }

 private:
  void set_type(std::size_t at, const StoredType& type) {
    rebuild_.design.types[at] = type;
    rebuild_.design.columns[at].type = type.text();
  }

  [[nodiscard]] StoredType nullable_type(std::size_t at) const {
    StoredType type = rebuild_.design.types[at];
    type.nullable = type.nullable || !(type.array || spec_.columns[at].locates);
    return type;
  }

  [[nodiscard]] bool add(std::size_t at) {
    const Column& column = spec_.columns[at];
    if (!column.backfill) set_type(at, nullable_type(at));
    const StoredType& type = rebuild_.design.types[at];
    std::string value = fmt::format("defaultValueOfTypeName({})", literal(type.text()));
    const auto fill = backfill_of(column, Codec(spec_, at, type, features_));
    if (!fill && column.backfill) return false;
    if (fill) {
      rebuild_.design.columns[at].fill = fill->clause();
      if (!fill->value.empty()) value = fill->value;
      backfills_.push_back(*fill);
    }
    rebuild_.values.push_back(std::move(value));
    return true;
  }

  // Gives whether the old table has the plain values.
  [[nodiscard]] bool hash(std::size_t at, bool same_origin, bool had_exact) {
    StoredColumn plain = rebuild_.design.columns[at];
    plain.comment.resize(plain.comment.find(kHashedBy));
    const StoredColumn* was = predecessor(plain, old_.columns, same_origin);
    const auto text = was != nullptr ? source_text(*was, had_exact) : std::nullopt;
    if (!text) return false;
    set_type(at, nullable_type(at));
    const std::string alias = hash_alias(rebuild_.to_hash.size());
    rebuild_.values.push_back(
        rebuild_.design.types[at].nullable
            ? fmt::format("if({0} IS NULL OR {1} = '', NULL, {1})", *text, alias)
            : alias);
    rebuild_.to_hash.push_back(*text);
    return true;
  }

  // A multiset's row hash has no key, so a guess of a value that has gone could be tested against
  // it. Equal ones must stay equal. No later row needs them, as such a change takes a reload.
  void salt_row_hashes() {
    const auto is_sources = [](const StoredColumn& was) {
      return was.comment.starts_with(fmt::format("{} column ", kOurColumn));
    };
    const auto column = std::ranges::find(spec_.columns, kHashColumn, &Column::id);
    if (column == spec_.columns.end() ||
        std::ranges::count_if(old_.columns, is_sources) <= std::ssize(old_names_)) {
      return;
    }
    std::string& value = rebuild_.values[column - spec_.columns.begin()];
    value = fmt::format("reinterpretAsUUID(sipHash128((SELECT generateUUIDv4()), {}))", value);
  }

  void keep(std::size_t at, const StoredColumn& was) {
    const std::string& name = spec_.columns[at].name;
    const std::string old_value = identifier(was.name);
    old_names_.push_back(literal(was.name));
    new_names_.push_back(literal(name));
    const StoredType wanted = rebuild_.design.types[at];
    const std::optional<StoredType> had = parse_type(was.type);
    std::optional<StoredType> wider = had ? widen(wanted, *had) : std::nullopt;
    if (had && serves(was.type, wanted.text()) && had->low_cardinality == wanted.low_cardinality) {
      wider = had;
      rebuild_.design.columns[at].fill = was.fill;
    }
    if (wider && convertible(spec_.columns[at].type, *wider)) {
      set_type(at, *wider);
      rebuild_.values.push_back(wider == had ? old_value : converted(old_value, *wider));
      return;
    }
    const std::string text = "toString(" + old_value + ")";
    const bool holds_all = wanted.family == Family::kString && !wanted.array;
    if (!holds_all || !had || had->nullable) set_type(at, nullable_type(at));
    const std::string& value =
        rebuild_.values.emplace_back(parsed(text, rebuild_.design.types[at]));
    if (holds_all) return;
    spelled_.push_back(fmt::format(
        "if({0} IS NULL OR ifNull({0} = toString({1}), 0), map(), map({2}, assumeNotNull({0})))",
        text, value, literal(name)));
  }

  // A text that the old map has is PostgreSQL's own, and so goes before the server's.
  [[nodiscard]] std::string exact_map(bool had_exact) const {
    const auto typed = [](const std::string& map) {
      return fmt::format("CAST({} AS {})", map, kExactType);
    };
    std::string map = typed("map()");
    for (const std::string& entry : spelled_) {
      map = fmt::format("mapUpdate({}, {})", map, typed(entry));
    }
    if (had_exact && !old_names_.empty()) {
      map = fmt::format(
          "mapUpdate({0}, mapApply((_walferry_k, _walferry_v) -> "
          "([{2}][indexOf([{1}], _walferry_k)], _walferry_v), "
          "mapFilter((_walferry_k, _walferry_v) -> has([{1}], _walferry_k), {3})))",
          map, join(old_names_), join(new_names_), kExactColumn);
    }
    return with_exact_texts(std::move(map), backfills_);
  }

  [[nodiscard]] bool has_same_columns() const {
    const StoredColumns& wanted = rebuild_.design.columns;
    const auto is_there = [&](const StoredColumn& column) {
      const StoredColumn* was = find_column(old_.columns, column.name);
      return was != nullptr && was->type == column.type && was->comment == column.comment;
    };
    const auto may_stay = [&](const StoredColumn& was) {
      return !was.comment.starts_with(kOurColumn) || find_column(wanted, was.name) != nullptr;
    };
    return std::ranges::all_of(wanted, is_there) && std::ranges::all_of(old_.columns, may_stay);
  }

  const TableSpec& spec_;
  const Features& features_;
  const Object& old_;
  Rebuild rebuild_;
  // Of the columns that are kept, as literals.
  std::vector<std::string> old_names_;
  std::vector<std::string> new_names_;
  // For each column that may lose values, a map that has the row's text if it does.
  std::vector<std::string> spelled_;
  std::vector<Backfill> backfills_;
};

}  // namespace

TableSpec without_layout(TableSpec spec) {
  spec.order_by.clear();
  spec.partition_by.clear();
  return spec;
}

Design design_versions(const TableSpec& spec, const Features& features,
                       const StoredColumns& present) {
  Design design = design_table(without_layout(spec), features, present);
  design.keeps_versions = design.nullable_order = true;
  design.columns.insert(
      design.columns.end(),
      {own_column(kValidFrom, std::string(kMomentType)),
       own_column(kEndedAt, std::string(kMomentType)),
       own_column(kFrom, "UInt64", fmt::format("toUInt64(bitShiftRight({}, 64))", kVersion)),
       own_column(kUntil, "UInt64")});
  // A seal finds the new rows by this.
  design.indexes = {fmt::format("INDEX {0} {0} TYPE minmax GRANULARITY 1", kFrom)};

  design.order = order_names(spec);
  for (const std::string& name : key_names(spec)) {
    if (std::ranges::count(design.order, name) == 0) design.order.push_back(name);
  }
  design.partition_by = spec.partition_by;
  design.layout =
      fmt::format("order ({}), partition {}", identifiers(design.order), spec.partition_by);
  return design;
}

std::optional<Rebuild> plan_rebuild(const TableSpec& spec, const Features& features,
                                    const Object& old, const std::set<ColumnId>& hashable) {
  return RebuildPlanner(spec, features, old).plan(hashable);
}

}  // namespace walferry::clickhouse::history
