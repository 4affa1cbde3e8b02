#include "model/exact_json.h"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "model/utf8.h"

namespace walferry {
namespace {

using nlohmann::json;

std::string escape(std::string_view text) {
  return replace_bytes(
      text, [](char32_t character) { return character != 0; },
      [](unsigned char byte) { return fmt::format("{}{:02x}", '\0', byte); });
}

std::string unescape(std::string_view text) {
  constexpr std::size_t kEscapeSize = 3;
  std::string plain;
  for (std::size_t at = text.find('\0');
       at != std::string_view::npos && at + kEscapeSize <= text.size(); at = text.find('\0')) {
    unsigned char byte = 0;
    std::from_chars(text.data() + at + 1, text.data() + at + kEscapeSize, byte, 16);
    plain.append(text.substr(0, at)).push_back(static_cast<char>(byte));
    text.remove_prefix(at + kEscapeSize);
  }
  return plain.append(text);
}

void change_strings(json& value, std::string (*change)(std::string_view)) {
  if (value.is_string()) value = change(value.get_ref<const std::string&>());
  if (!value.is_structured()) return;
  for (json& part : value) change_strings(part, change);
}

}  // namespace

std::string dump_exactly(json value) {
  change_strings(value, escape);
  return value.dump();
}

json parse_exactly(std::string_view text) {
  json value = json::parse(text);
  change_strings(value, unescape);
  return value;
}

}  // namespace walferry
