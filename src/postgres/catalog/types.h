#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "postgres/catalog/catalog.h"

namespace walferry::postgres {

// Some types and all that they are made of.
class TypeCatalog {
 public:
  TypeCatalog(Connection& connection, const std::set<Oid>& types);

  // From the column's type_oid and type_modifier, fills in what its values mean.
  void describe(SourceColumn& column) const;
  // The relations that hold the composite types' attributes.
  [[nodiscard]] std::set<Oid> composites() const;

 private:
  struct Entry {
    Oid base = 0;  // Of a domain.
    std::int32_t base_modifier = -1;
    Oid element = 0;  // Of an array that is printed with braces and commas.
    Oid relation = 0;
    bool is_enum = false;
    std::string attributes;
    std::vector<Oid> parts;
    std::map<Oid, std::string> labels;
  };

  [[nodiscard]] const Entry& entry(Oid type) const;
  void strip_domains(Oid& type, std::int32_t& modifier) const;
  void add_row_types(Oid type, std::set<Oid>& relations) const;
  [[nodiscard]] std::string definition(Oid type) const;

  MoneyFormat money_;
  std::map<Oid, Entry> entries_;
};

}  // namespace walferry::postgres
