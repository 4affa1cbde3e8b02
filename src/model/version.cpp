#include "model/version.h"

#include <fmt/core.h>

#include "model/values.h"

namespace walferry {

std::string format_lsn(Lsn lsn) {
  return fmt::format("{:X}/{:X}", lsn >> 32, lsn & 0xFFFFFFFF);
}

std::optional<Lsn> parse_lsn(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  const auto high = values::parse_number<std::uint32_t>(text.substr(0, slash), 16);
  const auto low = values::parse_number<std::uint32_t>(text.substr(slash + 1), 16);
  if (!high || !low) return std::nullopt;
  return (Lsn{*high} << 32) | *low;
}

}  // namespace walferry
