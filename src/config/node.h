#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace walferry {

// One setting as it was given, in a file or by a flag, and where.
struct Node {
  enum class Kind : std::uint8_t { kTable, kList, kText, kNumber, kBool, kDate };

  Kind kind = Kind::kTable;
  std::string key;
  std::string place;           // "walferry.toml:12", or "--source".
  std::string path;            // "sources.jp.url"; empty for a flag and for the whole file.
  std::string text;            // Any single value, with its variables not yet filled in.
  std::vector<Node> children;  // In the order written.

  [[nodiscard]] const Node* find(std::string_view child_key) const;
  // If there is such a child, sets `into` to what `as` makes of it and of `more`.
  void read(std::string_view child_key, auto& into, const auto& as, const auto&... more) const {
    if (const Node* child = find(child_key)) into = as(*child, more...);
  }
  // Throws kConfig, with the place before the problem.
  [[noreturn]] void refuse(std::string_view problem) const;
};

constexpr std::size_t kMaxConfigBytes = std::size_t{1} << 20;

// Throws kConfig.
[[nodiscard]] Node parse_toml(std::string_view text, const std::string& file_name);

}  // namespace walferry
