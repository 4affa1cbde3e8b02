#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

// The pieces that ClickHouse's Native and RowBinary formats share.
namespace walferry::clickhouse {

static_assert(std::endian::native == std::endian::little, "values are sent as they lie in memory");

// Appends the first `size` bytes of `value`.
template <typename Value>
void put_raw(std::string& out, const Value& value, std::size_t size = sizeof(Value)) {
  out.append(reinterpret_cast<const char*>(&value), size);
}

inline void put_length(std::string& out, std::uint64_t length) {
  for (; length >= 0x80; length >>= 7) out += static_cast<char>(length | 0x80);
  out += static_cast<char>(length);
}

inline void put_string(std::string& out, std::string_view text) {
  put_length(out, text.size());
  out += text;
}

// Calls `work` with `width`, as a constant if it is a usual one, so that its loop is made for that.
template <typename Work>
auto with_width(std::size_t width, const Work& work) {
  switch (width) {
    case 4: return work(std::integral_constant<std::size_t, 4>());
    case 8: return work(std::integral_constant<std::size_t, 8>());
    default: return work(width);
  }
}

// `bytes` may be shorter than the value, whose upper bytes are then zero.
template <typename Value>
[[nodiscard]] Value get_raw(std::string_view bytes) {
  Value value{};
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

// Each of these gives none if `in` ends too soon.
[[nodiscard]] inline std::optional<std::string_view> take_bytes(std::string_view& in,
                                                                std::uint64_t size) {
  if (in.size() < size) return std::nullopt;
  const std::string_view bytes = in.substr(0, size);
  in.remove_prefix(size);
  return bytes;
}

[[nodiscard]] inline std::optional<std::uint64_t> take_length(std::string_view& in) {
  std::uint64_t length = 0;
  for (int shift = 0; shift < 64 && !in.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(in.front());
    in.remove_prefix(1);
    length |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return length;
  }
  return std::nullopt;
}

[[nodiscard]] inline std::optional<std::string_view> take_string(std::string_view& in) {
  const auto length = take_length(in);
  return length ? take_bytes(in, *length) : std::nullopt;
}

}  // namespace walferry::clickhouse
