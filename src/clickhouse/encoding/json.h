#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the types JSON and Map take of a json or jsonb value.
namespace walferry::clickhouse {

// Whether the server reads it as a JSON value. It would refuse the whole insert for one that is no
// object, is very deep, or has a number that 64 bits cannot hold.
[[nodiscard]] bool fits_json_type(std::string_view text);

// With no spaces, each object's keys in order and once, no zeros at the end of a fraction, and the
// characters that HTML uses escaped. What is no JSON, or very deep, comes back as it is.
[[nodiscard]] std::string compact_json(std::string_view text);
[[nodiscard]] std::string_view without_trailing_zeros(std::string_view number);

struct JsonMember {
  std::string key;
  // A string's characters, or else the JSON text; none for null.
  std::optional<std::string> value;
  bool is_string = false;

  bool operator==(const JsonMember&) const = default;
};
// None for what is no object.
[[nodiscard]] std::optional<std::vector<JsonMember>> split_json_object(std::string_view text);
[[nodiscard]] std::string format_json_object(const std::vector<JsonMember>& members);

}  // namespace walferry::clickhouse
