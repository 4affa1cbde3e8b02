#include "postgres/client/charset.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "model/utf8.h"

namespace walferry::postgres {
namespace {

constexpr char32_t kEscapeBase = 0xF0000;
// In UTF-8, U+F0080 to U+F00FF are these two bytes, then 0x82 or 0x83, and one more.
constexpr std::string_view kEscapeStart = "\xF3\xB0";
constexpr std::size_t kEscapeSize = 4;

bool is_high(char byte) {
  return static_cast<unsigned char>(byte) >= 0x80;
}

bool starts_with_escape(std::string_view text) {
  return text.starts_with(kEscapeStart) && utf8_size(text) == kEscapeSize &&
         (text[2] == '\x82' || text[2] == '\x83');
}

void escape(std::string_view bytes, std::string& out) {
  for (const unsigned char byte : bytes) utf8::append(kEscapeBase + byte, std::back_inserter(out));
}

char unescape(std::string_view text) {
  return static_cast<char>(utf8::peek_next(text.begin(), text.end()) - kEscapeBase);
}

std::uint32_t number_of(std::string_view character) {
  std::uint32_t number = 0;
  for (const unsigned char byte : character) number = (number << 8U) | byte;
  return number;
}

std::string_view take_ascii(std::string_view& text) {
  return take(text, std::ranges::find_if(text, is_high) - text.begin());
}

}  // namespace

Charset::Charset(std::string name, const Sizes& sizes, std::span<const Character> known)
    : name_(std::move(name)), sizes_(sizes) {
  for (const Character& character : known) {
    if (!is_ascii(character.utf8)) from_utf8_.emplace(character.utf8, character.own);
  }
  for (const auto& [own, utf8] : known) {
    // A few characters become two, such as a letter and an accent. If the encoding has those too,
    // then they in a row are the preferred twin.
    const std::size_t first = utf8_size(utf8);
    if (from_utf8_.contains(utf8.substr(0, first)) && from_utf8_.contains(utf8.substr(first))) {
      from_utf8_.erase(utf8);
    }
    const auto back = from_utf8_.find(utf8);
    to_utf8_[number_of(own)] = {utf8, back != from_utf8_.end() && back->second == own};
    has_twins_ = has_twins_ || !to_utf8_[number_of(own)].preferred;
  }
}

const Charset& Charset::any_bytes() {
  static const Charset charset;
  return charset;
}

std::string_view Charset::decode(std::string_view text, Use use, std::string& scratch) const {
  if ((name_.empty() && use == Use::kValue) || is_ascii(text)) return text;
  scratch.clear();
  while (!text.empty()) {
    if (is_high(text.front())) {
      decode_one(text, use, scratch);
    } else {
      scratch += take_ascii(text);
    }
  }
  return scratch;
}

void Charset::decode_one(std::string_view& text, Use use, std::string& out) const {
  if (name_.empty()) {
    // What looks like an escape is escaped itself, or it could meet the byte that it stands for.
    const std::size_t size = starts_with_escape(text) ? 0 : utf8_size(text);
    out += take(text, size);
    if (size == 0) escape(take(text, 1), out);
    return;
  }
  // In a server's encoding no ASCII byte is part of another character, even of a damaged one.
  const std::string_view most = text.substr(0, sizes_.at(static_cast<unsigned char>(text.front())));
  const std::string_view character =
      take(text, std::ranges::find_if_not(most, is_high) - most.begin());
  const auto found = to_utf8_.find(number_of(character));
  if (found != to_utf8_.end() && (use == Use::kValue || found->second.preferred)) {
    out += found->second.utf8;
  } else {
    escape(character, out);
  }
}

std::string Charset::encode(std::string_view text) const {
  std::string out;
  while (!text.empty()) {
    out += take_ascii(text);
    if (!text.empty()) encode_one(text, out);
  }
  return out;
}

void Charset::encode_one(std::string_view& text, std::string& out) const {
  if (starts_with_escape(text)) {
    out += unescape(take(text, kEscapeSize));
    return;
  }
  const std::size_t first = std::max<std::size_t>(utf8_size(text), 1);
  if (name_.empty()) {
    out += take(text, first);
    return;
  }
  for (const std::size_t size : {first + utf8_size(text.substr(first)), first}) {
    const auto found = from_utf8_.find(std::string(text.substr(0, size)));
    if (found == from_utf8_.end()) continue;
    out += found->second;
    text.remove_prefix(size);
    return;
  }
  fail(Fault::kRejected, "the database's encoding, {}, has no character \"{}\"", name_,
       text.substr(0, first));
}

std::string Charset::as_value(std::string_view key) const {
  std::string scratch;
  return std::string(decode(encode(key), Use::kValue, scratch));
}

bool has_escapes(std::string_view decoded) {
  for (std::size_t at = decoded.find(kEscapeStart); at != std::string_view::npos;
       at = decoded.find(kEscapeStart, at + 1)) {
    if (starts_with_escape(decoded.substr(at))) return true;
  }
  return false;
}

}  // namespace walferry::postgres
