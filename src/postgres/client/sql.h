#pragma once

#include <string>
#include <string_view>

#include "model/schema.h"

// Names and values as SQL text, for connections with standard_conforming_strings.
namespace walferry::postgres {

[[nodiscard]] std::string quote_name(std::string_view name);
[[nodiscard]] std::string quote_name(const TableName& name);
[[nodiscard]] std::string quote_literal(std::string_view value);

// SQL for one half of an advisory lock's key.
[[nodiscard]] std::string lock_key_sql(std::string_view name, int bits = 31);

// For a transaction that holds a lock. Waiting for another then could make a migration the victim
// of a deadlock, and this is the shortest wait that PostgreSQL has.
constexpr const char* kWaitNoMore = "SET LOCAL lock_timeout = 1";

// Statements, to go before one that reads `from` in a transaction. They wait for the lock on that
// table alone, and see to it that no lock on an index or a partition is waited for afterwards.
[[nodiscard]] std::string lock_first(std::string_view from);

// Builds an array's input text, to pass as one parameter.
class ArrayText {
 public:
  void add(std::string_view element);
  [[nodiscard]] std::string text() const { return "{" + elements_ + "}"; }

 private:
  std::string elements_;
};

template <typename Numbers>
[[nodiscard]] std::string number_array(const Numbers& numbers) {
  ArrayText array;
  for (const auto number : numbers) array.add(std::to_string(number));
  return array.text();
}

}  // namespace walferry::postgres
