#include "clickhouse/client/sql.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <random>

namespace walferry::clickhouse {
namespace {

std::string enclose(std::string_view text, char quote) {
  std::string out(1, quote);
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      out += fmt::format("\\x{:02x}", static_cast<int>(c));
      continue;
    }
    if (c == quote || c == '\\') out += '\\';
    out += c;
  }
  return out + quote;
}

}  // namespace

std::string identifier(std::string_view name) {
  return enclose(name, '`');
}

std::string identifier(const TableName& name) {
  return identifier(name.space) + "." + identifier(name.table);
}

std::string literal(std::string_view text) {
  return enclose(text, '\'');
}

std::string literal(Version version) {
  return "toUInt128('" + version_number(version) + "')";
}

std::string version_number(Version version) {
  __extension__ using UInt128 = unsigned __int128;
  return fmt::format("{}", (UInt128{version.commit} << 64) | version.change);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string identifiers(const std::vector<std::string>& names) {
  std::string out;
  for (const std::string& name : names) out += (out.empty() ? "" : ", ") + identifier(name);
  return out;
}

std::string fingerprint(std::string_view text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

std::string random_id() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}", source(), source());
}

}  // namespace walferry::clickhouse
