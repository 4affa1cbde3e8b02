#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

namespace walferry::postgres {

class Connection;

// Converts between a database's encoding and UTF-8. The server is not asked to, because it fails
// the whole statement, or the stream for good, at a character that Unicode lacks. Here each byte B
// of such a character is *escaped*: it becomes U+F0000 + B, which is for private use. Immutable.
class Charset {
 public:
  // Some encodings have *twins*, which PostgreSQL converts to the same text. A value gets that
  // text. In a key or a name only the preferred twin does and the others are escaped, so that no
  // two keys become one and `encode` leads back.
  enum class Use : std::uint8_t { kValue, kKey };

  struct Character {
    std::string own;
    std::string utf8;
  };
  // The size of a character, by its first byte.
  using Sizes = std::array<std::uint8_t, 256>;

  // `known` has the characters beyond ASCII that PostgreSQL converts, preferred twins first.
  Charset(std::string name, const Sizes& sizes, std::span<const Character> known);
  // For SQL_ASCII, which is any bytes. Values stay as they are, and keys become valid UTF-8.
  [[nodiscard]] static const Charset& any_bytes();

  // The result lasts as long as `text` and `scratch` stay as they are.
  [[nodiscard]] std::string_view decode(std::string_view text, Use use, std::string& scratch) const;
  // Undoes `decode` for a key. Throws kRejected for a character that the encoding lacks.
  [[nodiscard]] std::string encode(std::string_view text) const;
  // What was decoded as a key, as a value.
  [[nodiscard]] std::string as_value(std::string_view key) const;
  [[nodiscard]] bool has_twins() const { return has_twins_; }

 private:
  struct Conversion {
    std::string utf8;
    bool preferred = false;
  };

  Charset() = default;
  // Each of these takes one character off `text`.
  void decode_one(std::string_view& text, Use use, std::string& out) const;
  void encode_one(std::string_view& text, std::string& out) const;

  std::string name_;  // Empty for `any_bytes`.
  Sizes sizes_{};
  bool has_twins_ = false;
  // By a character's bytes, as a number.
  std::unordered_map<std::uint32_t, Conversion> to_utf8_;
  std::unordered_map<std::string, std::string> from_utf8_;
};

[[nodiscard]] bool has_escapes(std::string_view decoded);

// Asks the server what it converts each character of its `encoding` to. That is done once in a
// process for each encoding and version, and the result lasts as long as the process.
[[nodiscard]] const Charset& learn_charset(Connection& connection, const std::string& encoding);

}  // namespace walferry::postgres
