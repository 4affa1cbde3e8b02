#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "postgres/client/charset.h"
#include "postgres/replication/pgoutput.h"
#include "stream/routes.h"

namespace walferry {

// Brings the stream of a database that is not in UTF-8 into it. The routes say which columns are
// keys, as those are decoded one to one.
class ChangeDecoder {
 public:
  ChangeDecoder(const postgres::Charset& charset, RouteTable& routes)
      : charset_(charset), routes_(routes) {}

  void decode(postgres::Relation& relation);
  // The result is valid until the next call, and no longer than `change`.
  [[nodiscard]] const postgres::RowChange& decoded(const postgres::RowChange& change);

 private:
  struct Table {
    std::vector<std::string> columns;
    // Of the routes that `is_key` is from.
    std::uint64_t generation = 0;
    std::vector<bool> is_key;
  };

  void find_key(postgres::Oid oid, Table& table);

  const postgres::Charset& charset_;
  RouteTable& routes_;
  std::map<postgres::Oid, Table> tables_;
  postgres::RowChange change_;
  std::vector<std::string> texts_;
};

}  // namespace walferry
