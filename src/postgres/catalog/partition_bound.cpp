#include "postgres/catalog/partition_bound.h"

#include <algorithm>

namespace walferry::postgres {
namespace {

// None stands for MINVALUE, MAXVALUE and NULL.
using BoundValue = std::optional<std::string>;

BoundValue take_bound_value(std::string_view& text) {
  if (!text.starts_with('\'')) {
    const std::string_view word = text.substr(0, text.find_first_of(",)"));
    text.remove_prefix(word.size());
    if (word == "MINVALUE" || word == "MAXVALUE" || word == "NULL") return std::nullopt;
    return std::string(word == "true" || word == "false" ? word.substr(0, 1) : word);
  }
  // A doubled quote reads as two quoted pieces side by side.
  std::string value;
  while (text.starts_with('\'')) {
    const std::size_t end = std::min(text.find('\'', 1), text.size() - 1);
    value += text.substr(1, end - 1);
    text.remove_prefix(end + 1);
    if (text.starts_with('\'')) value += '\'';
  }
  return value;
}

// Takes the values in the next pair of parentheses.
std::vector<BoundValue> take_bound_list(std::string_view& text) {
  std::vector<BoundValue> values;
  text.remove_prefix(std::min(text.find('('), text.size()));
  while (text.starts_with('(') || text.starts_with(", ")) {
    text.remove_prefix(text.starts_with('(') ? 1 : 2);
    values.push_back(take_bound_value(text));
  }
  return values;
}

}  // namespace

void add_partition_bound(std::string_view text, ColumnId column, KeyRegion& region) {
  const bool list = text.starts_with("FOR VALUES IN (");
  if (column == 0 || (!list && !text.starts_with("FOR VALUES FROM ("))) {
    region.exact = false;
    return;
  }
  KeyBound bound{column};
  const std::vector<BoundValue> first = take_bound_list(text);
  if (list) {
    for (const BoundValue& value : first) {
      if (value) bound.one_of.push_back(*value);
    }
    region.exact = region.exact && !bound.one_of.empty();
  } else if (const std::vector<BoundValue> last = take_bound_list(text); last.size() == 1) {
    bound.from = first.at(0);
    bound.below = last.at(0);
  } else {
    // Over several columns, the first may also equal its upper bound, as the next partition's does.
    region.exact = false;
    bound = {column, {}, first.at(0), last.at(0), last.at(0).has_value()};
    if (bound.from && bound.from == last.at(0)) bound = {column, {*bound.from}};
  }
  if (bound != KeyBound{column}) region.bounds.push_back(std::move(bound));
}

}  // namespace walferry::postgres
