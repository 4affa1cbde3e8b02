#pragma once

#include <string>
#include <string_view>

#include "model/schema.h"

namespace walferry {

// Picks source tables: `app.orders`, `app.*`, `"eu-1"."line.items"`, or `orders` for
// `public.orders`. Case matters. Outside double quotes, `*` is any run of characters.
class TablePattern {
 public:
  // Throws kConfig.
  [[nodiscard]] static TablePattern parse(std::string_view text);

  [[nodiscard]] bool matches(const TableName& name) const;
  // Whether it names one table, with no wildcard.
  [[nodiscard]] bool exact() const;
  [[nodiscard]] bool schema_is_exact() const;
  // As the user wrote it.
  [[nodiscard]] const std::string& text() const { return text_; }

  bool operator==(const TablePattern&) const = default;

 private:
  std::string text_;
  // A NUL, which no name can hold, stands for the wildcard.
  std::string schema_;
  std::string table_;
};

}  // namespace walferry
