#include "model/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstddef>

namespace walferry::values {
namespace {

constexpr std::uint8_t kNotHex = 0xFF;
constexpr std::string_view kHexDigits = "0123456789abcdef";

constexpr std::array<std::uint8_t, 256> kHexValues = [] {
  std::array<std::uint8_t, 256> table{};
  table.fill(kNotHex);
  for (std::size_t value = 0; value < kHexDigits.size(); ++value) {
    table[static_cast<unsigned char>(kHexDigits[value])] = static_cast<std::uint8_t>(value);
  }
  return table;
}();

std::uint8_t hex_value(char digit) {
  return kHexValues[static_cast<unsigned char>(digit)];
}

bool shift_in_hex(std::string_view digits, std::uint64_t& value) {
  unsigned seen = 0;
  for (const char digit : digits) {
    seen |= hex_value(digit);
    value = (value << 4) | hex_value(digit);
  }
  return seen != kNotHex;
}

}  // namespace

bool parse_bytes(std::string_view text, std::string& out) {
  return text.starts_with("\\x") && parse_hex(text.substr(2), out);
}

bool parse_hex(std::string_view text, std::string& out) {
  if (text.size() % 2 != 0) return false;
  const std::size_t start = out.size();
  out.resize(start + (text.size() / 2));
  char* next = out.data() + start;
  unsigned seen = 0;
  for (std::size_t at = 0; at < text.size(); at += 2) {
    const unsigned high = hex_value(text[at]);
    const unsigned low = hex_value(text[at + 1]);
    seen |= high | low;
    *next++ = static_cast<char>((high << 4) | low);
  }
  if (seen == kNotHex) out.resize(start);
  return seen != kNotHex;
}

std::string format_bytes(std::string_view bytes) {
  std::string text = "\\x";
  text.reserve((bytes.size() * 2) + 2);
  for (const char byte : bytes) {
    text += kHexDigits[static_cast<unsigned char>(byte) >> 4];
    text += kHexDigits[static_cast<unsigned char>(byte) & 0xF];
  }
  return text;
}

std::optional<Uuid> parse_uuid(std::string_view text) {
  if (text.size() != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' ||
      text[23] != '-') {
    return std::nullopt;
  }
  Uuid uuid;
  if (shift_in_hex(text.substr(0, 8), uuid.high) && shift_in_hex(text.substr(9, 4), uuid.high) &&
      shift_in_hex(text.substr(14, 4), uuid.high) && shift_in_hex(text.substr(19, 4), uuid.low) &&
      shift_in_hex(text.substr(24), uuid.low)) {
    return uuid;
  }
  return std::nullopt;
}

void append_uuid(Uuid uuid, std::string& out) {
  constexpr std::string_view kShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  std::array<char, kShape.size()> text{};
  for (std::size_t at = 0; at < text.size(); ++at) {
    text[at] = kShape[at] == '-' ? '-' : kHexDigits[uuid.high >> 60];
    if (kShape[at] != '-') uuid = {(uuid.high << 4) | (uuid.low >> 60), uuid.low << 4};
  }
  out.append(text.data(), text.size());
}

void append_number(const Type& type, std::int64_t number, std::string& out) {
  const std::uint64_t sign = number < 0 ? ~std::uint64_t{0} : 0;
  switch (type.kind) {
    case Kind::kFloat32:
      out += fmt::format("{}", std::bit_cast<float>(static_cast<std::int32_t>(number)));
      break;
    case Kind::kFloat64: out += fmt::format("{}", std::bit_cast<double>(number)); break;
    case Kind::kNumeric:
      out += format_decimal({static_cast<std::uint64_t>(number), sign, sign, sign}, type.scale);
      break;
    case Kind::kDate: out += format_date(number); break;
    case Kind::kTime: out += format_time(number); break;
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      out += format_timestamp(number, type.kind == Kind::kTimestampTz);
      break;
    default: {
      const fmt::format_int digits(number);
      out.append(digits.data(), digits.size());
    }
  }
}

bool ArraySplitter::split(std::string_view text) {
  elements_.clear();
  unescaped_.clear();
  has_bounds_ = text.starts_with('[');
  if (has_bounds_) {
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos) return false;
    text.remove_prefix(equals + 1);
  }
  dimensions_ = 1;
  if (text == "{}") return true;

  constexpr std::size_t kMaxDimensions = 6;
  const std::size_t dimensions = text.find_first_not_of('{');
  if (dimensions == 0 || dimensions > kMaxDimensions) return false;
  dimensions_ = static_cast<int>(dimensions);
  text.remove_prefix(dimensions);
  while (text.starts_with('"') ? take_quoted(text) : take_bare(text)) {
    const std::size_t closed = std::min(text.find_first_not_of('}'), text.size());
    text.remove_prefix(closed);
    if (closed >= dimensions) return closed == dimensions && text.empty();
    if (!text.starts_with(',') || text.find_first_not_of('{', 1) != closed + 1) return false;
    text.remove_prefix(closed + 1);
  }
  return false;
}

bool ArraySplitter::take_bare(std::string_view& text) {
  const auto* stop = std::ranges::find_if(text, [](char c) { return c == ',' || c == '}'; });
  const std::string_view element(text.begin(), stop);
  elements_.push_back(element == "NULL" ? Cell() : Cell(element));
  text.remove_prefix(element.size());
  return !element.empty();
}

bool ArraySplitter::take_quoted(std::string_view& text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"' && text[at] != '\\') ++at;
  if (at == text.size()) return false;
  if (text[at] == '"') {
    elements_.emplace_back(text.substr(1, at - 1));
    text.remove_prefix(at + 1);
    return true;
  }
  // Room for all the rest, so that the elements which point in here never move.
  if (unescaped_.empty()) unescaped_.reserve(text.size());
  const std::size_t start = unescaped_.size();
  for (at = 1; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\' && ++at == text.size()) break;
    unescaped_ += text[at];
  }
  if (at == text.size()) return false;
  elements_.emplace_back(std::string_view(unescaped_).substr(start));
  text.remove_prefix(at + 1);
  return true;
}

std::string format_array(const std::vector<std::optional<std::string>>& elements) {
  std::string text = "{";
  for (const auto& element : elements) {
    if (text.size() > 1) text += ',';
    if (!element) {
      text += "NULL";
      continue;
    }
    text += '"';
    for (const char c : *element) {
      if (c == '"' || c == '\\') text += '\\';
      text += c;
    }
    text += '"';
  }
  return text + "}";
}

}  // namespace walferry::values
