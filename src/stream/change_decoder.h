#pragma once

#include <algorithm>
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

  void decode(postgres::Relation& relation) {
    const auto decode_name = [&](std::string& name) {
      std::string scratch;
      name = std::string(charset_.decode(name, Use::kKey, scratch));
    };
    decode_name(relation.name.space);
    decode_name(relation.name.table);
    Table& table = tables_[relation.oid] = {};
    for (postgres::Relation::Attribute& attribute : relation.attributes) {
      decode_name(attribute.name);
      table.columns.push_back(attribute.name);
    }
  }

  // The result is valid until the next call, and no longer than `change`.
  [[nodiscard]] const postgres::RowChange& decoded(const postgres::RowChange& change) {
    Table& table = tables_[change.relation];
    if (table.generation != routes_.generation()) find_key(change.relation, table);
    change_ = change;
    texts_.clear();
    texts_.resize(change_.before.size() + change_.after.size());
    auto text = texts_.begin();
    for (std::vector<postgres::Field>* tuple : {&change_.before, &change_.after}) {
      for (std::size_t place = 0; place < tuple->size(); ++place) {
        const bool key = place < table.is_key.size() && table.is_key[place];
        std::string_view& value = (*tuple)[place].text;
        value = charset_.decode(value, key ? Use::kKey : Use::kValue, *text++);
      }
    }
    return change_;
  }

 private:
  using Use = postgres::Charset::Use;

  struct Table {
    std::vector<std::string> columns;
    // Of the routes that `is_key` is from.
    std::uint64_t generation = 0;
    std::vector<bool> is_key;
  };

  // A name that no layout has may be from a rename that is yet to be seen, which keeps the place.
  static ColumnId column_id(const Route& route, const std::string& name, std::size_t place) {
    const auto id_in = [&](const Layout& layout) -> ColumnId {
      const auto found = std::ranges::find(layout.attributes, name, &Layout::Attribute::name);
      return found == layout.attributes.end() ? ColumnId{0} : found->id;
    };
    if (const ColumnId id = id_in(route.shape.layout)) return id;
    for (const Layout& layout : route.earlier_layouts) {
      if (const ColumnId id = id_in(layout)) return id;
    }
    const auto& attributes = route.shape.layout.attributes;
    // An inheritance child has an order of its own.
    if (place >= attributes.size() || route.spec.has_child_column()) return 0;
    return attributes[place].id;
  }

  void find_key(postgres::Oid oid, Table& table) {
    table.generation = routes_.generation();
    table.is_key.assign(table.columns.size(), false);
    for (const RoutePtr& route : routes_.find(oid)) {
      for (std::size_t place = 0; place < table.columns.size(); ++place) {
        const ColumnId id = column_id(*route, table.columns[place], place);
        const auto is_this = [&](std::size_t part) { return route->spec.columns[part].id == id; };
        if (std::ranges::any_of(route->spec.key, is_this)) table.is_key[place] = true;
      }
    }
  }

  const postgres::Charset& charset_;
  RouteTable& routes_;
  std::map<postgres::Oid, Table> tables_;
  postgres::RowChange change_;
  std::vector<std::string> texts_;
};

}  // namespace walferry
