#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/encoding/types.h"
#include "model/schema.h"
#include "model/version.h"

// What walferry keeps in ClickHouse about its own objects, and the stored form of that. Released
// readers depend on the form: add fields, never change one.
namespace walferry::clickhouse {

enum class Role : std::uint8_t {
  kForeign,
  kTable,
  kUnified,
  kDistributed,
  kCurrentView,
  kUnionView,
  kState,
  kOverlay,
  kVersions,
  kHistoryView,
  kHistoryUnion,
};

// An object's COMMENT. It travels with a rename or a swap, and is the same on every shard.
struct Marker {
  Role role = Role::kForeign;
  std::string id;  // Of the table that holds the rows.
  std::string owner;
  std::string layout;  // The key, order and partitioning, which never change in place.
  std::string shards;
  std::string hash_key;
  std::string stamp;  // A fingerprint of a view's or Distributed table's definition.
  // These two are as of a table's making, since a server's abilities can change. A table from
  // before they were recorded has neither.
  std::string years;      // The range of its timestamps.
  std::string time_type;  // "Time64" if that is what all its times of day get by default.
  // What its dates get, "DateTime64" or "Date32". Empty unless it was made with native types.
  std::string date_type;
  // Of a history: its spec's `history`, to which the columns' numbers belong.
  std::string origin;
  // Of an adopted table: what FINAL does with deleted rows there, as it did under the pipe.
  std::string pipe;
  // "yes" if it was made with a Replicated engine, which a service may have turned into its own.
  std::string replicated;

  bool operator==(const Marker&) const = default;
};

constexpr std::string_view kShowsDeleted = "shows deleted";
constexpr std::string_view kHidesDeleted = "hides deleted";

constexpr std::string_view kMarkerPrefix = "{\"walferry\":";

[[nodiscard]] std::string format_marker(const Marker& marker);
// Any other comment gives kForeign.
[[nodiscard]] Marker parse_marker(std::string_view comment);

// One source table in a unified table or union view.
struct Member {
  struct Claim {
    std::string name;
    StoredType type;
    // In a unified table: tells the column that has the member's values from a later namesake.
    std::string mark;
    // Behind a union view: the type in the member's own table, if the view converts that to `type`.
    std::optional<StoredType> stored;

    bool operator==(const Claim&) const = default;
  };

  std::string record_source;
  std::string owner;
  std::vector<Claim> columns;
  std::vector<std::string> key;
  std::string hash_key;
  Version floor;    // In a unified table.
  TableName table;  // Behind a union view.
  bool fresh = false;
  bool native_types = false;
  bool exact = false;  // Behind a union view: its table has kExactColumn.

  [[nodiscard]] const Claim* claim_on(std::string_view column) const {
    const auto found = std::ranges::find(columns, column, &Claim::name);
    return found == columns.end() ? nullptr : &*found;
  }

  [[nodiscard]] const StoredType* type_of(std::string_view column) const {
    const Claim* claim = claim_on(column);
    return claim == nullptr ? nullptr : &claim->type;
  }

  bool operator==(const Member&) const = default;
};

[[nodiscard]] std::string format_member(const Member& member);
// Throws kConfig.
[[nodiscard]] Member parse_member(std::string_view text);

}  // namespace walferry::clickhouse
