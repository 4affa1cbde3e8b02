#include "postgres/table/lookup.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>

#include "base/error.h"
#include "postgres/client/sql.h"
#include "postgres/table/plain_keys.h"

namespace walferry::postgres {
namespace {

constexpr std::size_t kKeysPerLookup = 2000;
constexpr std::size_t kBytesPerLookup = std::size_t{8} << 20;
// Each key may be in another partition, whose indexes are locked with it. This many stay near the
// share of the lock table that the server sets aside for one transaction.
constexpr std::size_t kKeysPerPrunedStatement = 24;

struct Statement {
  std::string sql;
  Connection::Parameters parameters;
};

// A FROM item with the keys as text in `k0`, `k1` and so on, and their `place` from 1.
Statement key_table(const RowBatch& keys, std::size_t begin, std::size_t end) {
  Statement statement;
  std::string arrays;
  std::string names;
  for (std::size_t part = 0; part < keys.width(); ++part) {
    ArrayText array;
    for (std::size_t row = begin; row < end; ++row) array.add(keys.cell(row, part).value_or(""));
    statement.parameters.push_back(array.text());
    arrays += fmt::format("{}${}::text[]", part == 0 ? "" : ", ", part + 1);
    names += fmt::format("k{}, ", part);
  }
  statement.sql = fmt::format("unnest({}) WITH ORDINALITY _walferry_key({}place)", arrays, names);
  return statement;
}

class Lookup {
 public:
  Lookup(const LookupRequest& request, const TableAccess& access, const RowBatch& keys)
      : request_(request), access_(access), keys_(keys) {}

  FoundRows read(Connection& connection, std::size_t first) const {
    const std::size_t last = std::min(first + kKeysPerLookup, keys_.rows());
    FoundRows found{RowBatch(request_.columns.size()), {}, first};
    // One statement runs even for no keys, so that a refusal of the table itself shows.
    do {
      // With many keys in few partitions, one join is far quicker and locks little more.
      const bool joins =
          request_.leaves <= kMostLeavesAtOnce && last - first > 4 * kKeysPerPrunedStatement;
      const bool prunes = access_.partitioned && found.end < last && !joins;
      const std::size_t begin = found.end;
      found.end = prunes ? std::min(begin + kKeysPerPrunedStatement, last) : last;
      const Statement statement = prunes ? pruned(begin, found.end) : joined(begin, found.end);
      // A transaction for each statement, so that the partitions' locks do not add up. It only
      // reads, so its end needs no commit.
      const Transaction transaction(connection, "BEGIN READ ONLY");
      connection.query(access_.lock);
      connection.query_rows(statement.sql, statement.parameters, [&](const Row& row) {
        return take(row, begin + static_cast<std::size_t>(row.integer(0)) - 1, found);
      });
    } while (found.end < last && found.rows.bytes() < kBytesPerLookup);
    return found;
  }

 private:
  // Returns whether there is room for more.
  bool take(const Row& row, std::size_t place, FoundRows& found) const {
    if (found.rows.bytes() >= kBytesPerLookup && place != found.places.back()) {
      found.end = place;
      return false;
    }
    found.places.push_back(place);
    found.rows.add_row({}, false);
    for (std::size_t column = 0; column < found.rows.width(); ++column) {
      const ColumnId id = request_.columns[column];
      const bool key = std::ranges::count(request_.key, id) != 0;
      const Charset::Use use = key ? Charset::Use::kKey : Charset::Use::kValue;
      request_.hashed.add(id, row.cell(static_cast<int>(column) + 1, use), found.rows);
    }
    return true;
  }

  // `value` gives SQL for the text of each part of the key.
  [[nodiscard]] std::string select(const std::string& place, const auto& value) const {
    std::string sql = "SELECT " + place;
    for (const ColumnId id : request_.columns) {
      const TableAccess::Column* column = access_.column(id);
      sql += ", " + (column == nullptr ? "NULL" : column->name);
    }
    sql += " " + access_.from_where;
    for (std::size_t part = 0; part < request_.key.size(); ++part) {
      const TableAccess::Column& column = access_.required_column(request_.key[part]);
      sql += fmt::format(" AND {0}::{1} {2} {3}::{1}", column.name, column.base_type, column.equals,
                         value(part));
    }
    // This keeps the planner to one index probe for each key.
    return sql + (request_.unique ? " LIMIT 1" : "");
  }

  [[nodiscard]] Statement joined(std::size_t begin, std::size_t end) const {
    Statement statement = key_table(keys_, begin, end);
    statement.sql = fmt::format(
        "SELECT found.* FROM {}, LATERAL ({}) found ORDER BY _walferry_key.place", statement.sql,
        select("_walferry_key.place",
               [](std::size_t part) { return fmt::format("_walferry_key.k{}", part); }));
    return statement;
  }

  // Only keys that are constants let the planner pass over a partition without locking it.
  [[nodiscard]] Statement pruned(std::size_t begin, std::size_t end) const {
    Statement statement;
    for (std::size_t row = begin; row < end; ++row) {
      const auto value = [&](std::size_t part) {
        return quote_literal(keys_.cell(row, part).value_or(""));
      };
      statement.sql += fmt::format("{}({})", row == begin ? "" : " UNION ALL ",
                                   select(std::to_string(row - begin + 1), value));
    }
    statement.sql += " ORDER BY 1";
    return statement;
  }

  const LookupRequest& request_;
  const TableAccess& access_;
  const RowBatch& keys_;
};

FoundRows look_up_plain(Pool& pool, const LookupRequest& request, const RowBatch& keys,
                        std::size_t first) {
  for (ReadTries tries;;) {
    const std::optional<TableAccess> access = pool.use(
        [&](Connection& source) { return TableAccess::find(source, request.source, request.key); });
    if (!access) return {RowBatch(request.columns.size()), {}, keys.rows(), true};

    // A read that is cut short closes its connection, so this takes one for itself.
    const auto is_current = [&] {
      return pool.use([&](Connection& source) { return access->is_current(source); });
    };
    try {
      const Lookup lookup(request, *access, keys);
      FoundRows found = pool.use([&](Connection& source) { return lookup.read(source, first); });
      if (is_current()) return found;
    } catch (const Error& error) {
      if (tries.waits_out(error)) continue;
      if (error.fault() != Fault::kRejected || is_current()) throw;
    }
    tries.outdated();
  }
}

// A key with a hash that no value at the source has can have no row.
FoundRows look_up_hashed(Pool& pool, const LookupRequest& request, const RowBatch& keys,
                         std::size_t first) {
  if (first == 0) request.plain_keys->search(pool, request, keys);
  RowBatch plain(keys.width());
  std::vector<std::size_t> places;
  std::size_t end = first;
  for (; end < keys.rows() && places.size() < kKeysPerLookup; ++end) {
    if (request.plain_keys->add(request, keys, end, plain)) places.push_back(end);
  }
  FoundRows found = look_up_plain(pool, request, plain, 0);
  for (std::size_t& place : found.places) place = places[place];
  found.end = found.end < places.size() ? places[found.end] : end;
  return found;
}

}  // namespace

std::vector<std::size_t> keys_in_partition(Connection& connection, const LookupRequest& request,
                                           const RowBatch& keys) {
  for (ReadTries tries;; tries.outdated()) {
    const auto access = TableAccess::find(connection, request.source, request.key);
    if (!access) return {};
    const Result constraint =
        connection.query("SELECT coalesce(pg_get_partition_constraintdef($1), 'true')",
                         {std::to_string(request.source.leaf)});
    if (!access->is_current(connection)) continue;
    std::string columns;
    for (std::size_t part = 0; part < request.key.size(); ++part) {
      const TableAccess::Column& column = access->required_column(request.key[part]);
      columns += fmt::format(", k{}::{} AS {}", part, column.declared_type, column.name);
    }
    const Statement table = key_table(keys, 0, keys.rows());
    std::vector<std::size_t> places;
    for (const Row& row : connection.query(
             fmt::format(
                 "SELECT _walferry_place FROM (SELECT place - 1 AS _walferry_place{} FROM {}) "
                 "typed WHERE {} ORDER BY 1",
                 columns, table.sql, constraint.front().text(0)),
             table.parameters)) {
      places.push_back(static_cast<std::size_t>(row.integer(0)));
    }
    return places;
  }
}

FoundRows look_up(Pool& pool, const LookupRequest& request, const RowBatch& keys,
                  std::size_t first) {
  try {
    return (request.plain_keys ? look_up_hashed : look_up_plain)(pool, request, keys, first);
  } catch (const Error& error) {
    if (!request.hashed.empty()) throw_unquoted(error);
    throw;
  }
}

}  // namespace walferry::postgres
