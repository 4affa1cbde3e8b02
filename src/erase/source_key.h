#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "model/hashing.h"
#include "postgres/client/pool.h"
#include "postgres/table/table_access.h"
#include "state/record.h"

// From a key as somebody has typed it to the key as the source writes it.
namespace walferry::erase {

// Each column's name, with its value.
using TypedKey = std::vector<std::pair<std::string, std::string>>;
// In the order of a table's key, without its hidden columns.
using KeyValues = std::vector<std::string>;

// Each is COLUMN=VALUE. Throws kConfig.
[[nodiscard]] TypedKey parse_key(const std::vector<std::string>& arguments);

struct KeyPart {
  Layout::Attribute column;
  std::string value;
  // Some copy of the table hashes it, so no message may have the value.
  bool concealed = false;
};

// In the order of the spec's key. A column goes by its name in `layout`, if it is in there.
// Throws kConfig unless `typed` has just the columns of the key.
[[nodiscard]] std::vector<KeyPart> match_key(const TableSpec& spec, const Layout& layout,
                                             const TypedKey& typed);

// As a load would read these values. Throws kConfig for one that its column cannot have.
[[nodiscard]] KeyValues canonical_values(postgres::Pool& pool, const std::vector<KeyPart>& key);

// The keys of the rows that the source has under that one now. They can be spelled differently, as
// in a citext. They are as a copy has them, and `values` as the source does.
[[nodiscard]] std::set<KeyValues> live_keys(postgres::Pool& pool, postgres::RowSource table,
                                            const std::vector<KeyPart>& key,
                                            const KeyValues& values, const HashedColumns& hashed);

}  // namespace walferry::erase
