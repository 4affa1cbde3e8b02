#pragma once

#include <string>
#include <string_view>

#include "model/schema.h"

// Names and values as SQL text, for connections with standard_conforming_strings.
namespace walferry::postgres {

[[nodiscard]] std::string quote_name(std::string_view name);
[[nodiscard]] std::string quote_name(const TableName& name);
[[nodiscard]] std::string quote_literal(std::string_view value);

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
