#include "stream/change_decoder.h"

#include <algorithm>

namespace walferry {
namespace {

using Use = postgres::Charset::Use;

// A name that no layout has may be from a rename that is yet to be seen, which keeps the place.
ColumnId column_id(const Route& route, const std::string& name, std::size_t place) {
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
  return place < attributes.size() && !route.spec.has_child_column() ? attributes[place].id
                                                                     : ColumnId{0};
}

}  // namespace

void ChangeDecoder::decode(postgres::Relation& relation) {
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

void ChangeDecoder::find_key(postgres::Oid oid, Table& table) {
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

const postgres::RowChange& ChangeDecoder::decoded(const postgres::RowChange& change) {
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

}  // namespace walferry
