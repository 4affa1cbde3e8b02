#pragma once

#include <set>
#include <string>
#include <vector>

#include "config/config.h"
#include "model/schema.h"
#include "state/kept_record.h"
#include "state/record.h"
#include "state/shape.h"

namespace walferry {

struct ViewMembership {
  TableName view;
  std::string hash_key;
  std::string record_source;

  bool operator==(const ViewMembership&) const = default;
};

// One copy of a source table, as the configuration and the catalog call for it now.
struct DesiredTable {
  TableName source_table;
  // With native types, whatever the typing of the table that is stored; see typed_like.
  TableSpec spec;
  Shape shape;
  // The source's names for the spec's columns.
  std::vector<std::string> source_columns;
  // Columns for which the spec's backfill may not be every old row's value.
  std::set<ColumnId> uncertain_backfills;
  std::vector<ViewMembership> views;
  // The tables that a publication of walferry's own must have for it, and whether it has them all.
  // For Method::kInserts, it is the publication of inserts.
  std::set<postgres::Oid> to_publish;
  bool published = false;
  // See postgres::Leaf.
  std::set<postgres::Oid> opaque;
  // The publication whose row filter applies, or 0.
  postgres::Oid filtered_by = 0;
  // A history keeps none, as it shows what the source really had.
  Keeps keeps;
  // For a history.
  Retention retention = kNoHistory;
  // Whether the table can be emptied only by a TRUNCATE that the stream reports.
  bool truncates_arrive = false;
  // The destination only hides a column that is dropped, so it takes a reload to erase the values.
  bool drop_keeps_values = false;
  // The destination finds a row by its key alone, so `order_by` and `partition_by` may use any
  // columns, and the order can change in place.
  bool free_layout = false;
  // As in MethodChoice.
  std::vector<std::string> to_stream;
  HashSecret secret;
  // The hashed columns whose values, where they were stored plain, can get their hashes.
  HashedColumns hashable;
  // A hashed column decides on a row's partition, so nobody can say which of the copy's keys were
  // a partition's. It keeps no rows, and any change to its partitions takes a reload.
  bool partitioned_by_hashed = false;
};

}  // namespace walferry
