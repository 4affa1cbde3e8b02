#include "bigquery/ddl/names.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <clocale>
#include <cstdint>
#include <cwctype>
#include <map>
#include <random>

#include "base/error.h"
#include "model/utf8.h"

namespace walferry::bigquery {
namespace {

constexpr std::size_t kColumnNameLimit = 300;
constexpr std::size_t kTableNameLimit = 1024;
constexpr std::size_t kFunctionNameLimit = 256;
constexpr std::size_t kPlainNameLimit = 100;
constexpr std::size_t kHashedSuffix = 9;
constexpr std::size_t kHalfVersion = 16;
constexpr std::array<std::string_view, 10> kReservedPrefixes{
    "_table_",  "_file_",  "_partition",   "_row_timestamp",          "_colidentifier",
    "__root__", "_field_", "_change_type", "_change_sequence_number", "_change_timestamp"};

// Names must not depend on the locale that walferry runs in.
locale_t unicode_locale() {
  static const locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (locale == nullptr) fail(Fault::kConfig, "the C.UTF-8 locale is missing; install libc-bin");
  return locale;
}

bool is_plain(char32_t character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         (character >= '0' && character <= '9') || character == '_';
}

// Keeps letters, digits and `punctuation`, up to `limit` bytes.
std::string keep_legal(std::string_view name, std::string_view punctuation, std::size_t limit) {
  std::string legal;
  while (!name.empty()) {
    const std::string_view before = name;
    const char32_t character = take_character(name).value_or('?');
    const bool allowed =
        character < 0x80 ? is_plain(character) || punctuation.find(before[0]) != std::string::npos
                         : iswalnum_l(character, unicode_locale()) != 0;
    const std::string_view part = allowed ? before.substr(0, before.size() - name.size()) : "_";
    if (legal.size() + part.size() > limit) break;
    legal += part;
  }
  return legal;
}

// The hash is 32-bit FNV-1a, which is easy to repeat elsewhere.
std::string with_hash(std::string_view stem, std::string_view name) {
  std::uint32_t hash = 0x811C9DC5;
  for (const unsigned char byte : name) hash = (hash ^ byte) * 0x01000193;
  return fmt::format("{}_{:08x}", stem, hash);
}

std::string with_random_end(std::string_view stem) {
  std::random_device random;
  return fmt::format("{}_{:08x}{:08x}", stem, random(), random());
}

bool has_reserved_prefix(std::string_view name) {
  const std::string folded = fold_case(name);
  return std::ranges::any_of(kReservedPrefixes,
                             [&](std::string_view prefix) { return folded.starts_with(prefix); });
}

}  // namespace

std::string dataset_name(std::string_view name) {
  std::string legal;
  while (!name.empty() && legal.size() < kTableNameLimit) {
    const char32_t character = take_character(name).value_or('?');
    legal += is_plain(character) ? static_cast<char>(character) : '_';
  }
  return legal;
}

TableName view_name(const TableName& name) {
  const std::string legal = keep_legal(name.table, "- ", kTableNameLimit - kHashedSuffix);
  return {dataset_name(name.space), legal == name.table ? legal : with_hash(legal, name.table)};
}

TableName function_name(const TableName& name) {
  const std::string legal = dataset_name(name.table).substr(0, kFunctionNameLimit - kHashedSuffix);
  return {dataset_name(name.space), legal == name.table ? legal : with_hash(legal, name.table)};
}

std::string column_name(std::string_view name) {
  std::string legal = keep_legal(name, "- &%=+:'<>#|", kColumnNameLimit - kHashedSuffix - 1);
  // The hash's own underscore can complete a reserved prefix.
  if (legal == name && !has_reserved_prefix(legal)) return legal;
  if (has_reserved_prefix(legal + "_")) legal.insert(0, "c");
  return with_hash(legal, name);
}

std::vector<std::string> column_names(const TableSpec& spec) {
  std::vector<std::string> names;
  std::map<std::string, int> uses;
  for (const Column& column : spec.columns) {
    names.push_back(column_name(column.name));
    ++uses[fold_case(names.back())];
  }
  // Of names that differ only in case, the one in lower case keeps its spelling.
  for (std::string& name : names) {
    const std::string folded = fold_case(name);
    const bool ours = spec.native_types && folded == kExactField;
    if (ours || (uses[folded] > 1 && folded != name)) name = with_hash(name, name);
  }
  return names;
}

std::string fold_case(std::string_view name) {
  std::string folded;
  while (!name.empty()) {
    const wint_t lower = towlower_l(take_character(name).value_or('?'), unicode_locale());
    utf8::unchecked::append(lower, std::back_inserter(folded));
  }
  return folded;
}

std::string plain_name(std::string_view name) {
  const std::string plain = dataset_name(name).substr(0, kPlainNameLimit);
  return plain.empty() || plain[0] == '_' || plain[0] <= '9' ? "c" + plain : plain;
}

TableName fresh_table_name(const std::string& dataset, const TableName& view) {
  return {dataset, with_random_end("walferry_" + plain_name(view.table))};
}

TableName moved_table_name(const std::string& dataset, const TableName& origin) {
  return {dataset, with_random_end(origin.table)};
}

TableName split_name(std::string_view text) {
  const std::size_t dot = text.find('.');
  return {std::string(text.substr(0, dot)), std::string(text.substr(dot + 1))};
}

std::string quote_name(std::string_view name) {
  return backslash_quoted(name, '`');
}

std::string quote_table(std::string_view project, const TableName& name) {
  return quote_name(fmt::format("{}.{}.{}", project, name.space, name.table));
}

std::string quote_text(std::string_view text) {
  return backslash_quoted(text, '\'');
}

void fail_as_gone(std::string_view known_as, const TableName& table) {
  fail(Fault::kRejected, "{}: its BigQuery table {} is gone; `walferry resync` makes it again",
       known_as, table.text());
}

std::string format_version(Version version) {
  return fmt::format("{:016X}/{:016X}", version.commit, version.change);
}

Version parse_version(std::string_view text) {
  Version version;
  if (text.size() == (2 * kHalfVersion) + 1) {
    std::from_chars(text.data(), text.data() + kHalfVersion, version.commit, 16);
    std::from_chars(text.data() + kHalfVersion + 1, text.data() + text.size(), version.change, 16);
  }
  if (format_version(version) != text) {
    fail(Fault::kRejected, "BigQuery holds a {} that walferry did not write: \"{}\"", kVersionField,
         text.substr(0, 64));
  }
  return version;
}

}  // namespace walferry::bigquery
