#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "model/schema.h"

namespace walferry {

// Picks source tables: `app.orders`, `app.*`, `"eu-1"."line.items"`, or `orders` for
// `public.orders`. Case matters. Outside double quotes, `*` is any run of characters.
// A lone `*` is every table of every schema.
class TablePattern {
 public:
  // No name can hold a NUL, so in a parsed pattern that stands for the wildcard.
  static constexpr char kWildcard = '\0';

  // Throws kConfig.
  [[nodiscard]] static TablePattern parse(std::string_view text);
  // The pattern that matches this table alone.
  [[nodiscard]] static TablePattern of(const TableName& name);

  [[nodiscard]] bool matches(const TableName& name) const;
  // Whether it names one table, with no wildcard.
  [[nodiscard]] bool exact() const { return schema_is_exact() && table_is_exact(); }
  [[nodiscard]] bool schema_is_exact() const {
    return schema_.find(kWildcard) == std::string::npos;
  }
  [[nodiscard]] bool table_is_exact() const { return table_.find(kWildcard) == std::string::npos; }
  // Whether a schema was written, and not `public` implied.
  [[nodiscard]] bool qualified() const { return qualified_; }
  // Both parts without their quotes, and with `*` for a wildcard.
  [[nodiscard]] TableName name() const;
  // Higher for a pattern that says more about its tables.
  [[nodiscard]] std::size_t specificity() const;
  // As the user wrote it.
  [[nodiscard]] const std::string& text() const { return text_; }

  bool operator==(const TablePattern&) const = default;

 private:
  std::string text_;
  std::string schema_;
  std::string table_;
  bool qualified_ = true;
};

}  // namespace walferry
