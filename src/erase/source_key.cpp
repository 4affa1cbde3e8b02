#include "erase/source_key.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/each_of.h"
#include "base/error.h"
#include "config/words.h"
#include "postgres/table/lookup.h"

namespace walferry::erase {
namespace {

// The type under any domains, without its modifier and with it. A domain's constraints may have
// come after the row. No row if the type has been dropped.
constexpr const char* kBaseType = R"(
  WITH RECURSIVE layers(oid, modifier) AS (
    SELECT $1::oid, $2::int
    UNION ALL SELECT typbasetype, typtypmod FROM layers JOIN pg_type USING (oid)
      WHERE typtype = 'd')
  SELECT format_type(oid, -1), format_type(oid, modifier)
  FROM layers JOIN pg_type USING (oid) WHERE typtype <> 'd')";

std::string canonical_value(postgres::Connection& source, const KeyPart& part) {
  const postgres::Result types = source.query(
      kBaseType, {std::to_string(part.column.type), std::to_string(part.column.modifier)});
  if (types.empty()) return part.value;
  const std::string bare = types.front().text(0);
  const std::string declared = types.front().text(1);
  // A cast cuts and rounds in silence, which would give another row's key. Arrays are compared by
  // the type's own equality, in whatever schema that is.
  const std::string intact =
      bare == declared
          ? "true"
          : fmt::format("ARRAY[$1::text::{0}::{1}] = ARRAY[$1::text::{1}]", declared, bare);
  std::string cause = "it does not fit " + declared;
  try {
    const postgres::Result value =
        source.query(fmt::format("SELECT $1::text::{}, {}", declared, intact), {part.value});
    if (value.front().flag(1)) return value.front().text(0);
  } catch (const Error& error) {
    if (!postgres::code_of(error).starts_with(postgres::sqlstate::kDataException)) throw;
    if (!part.concealed) cause = error.what();
  }
  fail(Fault::kConfig, "the column {} cannot have that value: {}", shown(part.column.name), cause);
}

}  // namespace

TypedKey parse_key(const std::vector<std::string>& arguments) {
  TypedKey key;
  for (const std::string& argument : arguments) {
    // A name in double quotes can have an equals sign.
    const std::size_t quote =
        argument.starts_with('"') ? argument.find("\"=", 1) : std::string::npos;
    const bool quoted = quote != std::string::npos;
    const std::size_t sign = quoted ? quote + 1 : argument.find('=');
    if (sign == 0 || sign == std::string::npos) {
      fail(Fault::kConfig, "--key takes a column and its value, as in --key id=17");
    }
    std::string name = quoted ? argument.substr(1, quote - 1) : argument.substr(0, sign);
    if (std::ranges::count(key, name, &TypedKey::value_type::first) != 0) {
      fail(Fault::kConfig, "--key names the column {} twice; erase one row at a time", shown(name));
    }
    key.emplace_back(std::move(name), argument.substr(sign + 1));
  }
  return key;
}

std::vector<KeyPart> match_key(const TableSpec& spec, const Layout& layout, const TypedKey& typed) {
  if (spec.keyless()) {
    fail(Fault::kConfig,
         "it has no key to find a row by; delete the row at the source, and run `walferry resync`");
  }
  std::vector<KeyPart> key;
  for (const std::size_t at : spec.key) {
    const Column& column = spec.columns[at];
    if (is_hidden(column.id)) continue;
    const auto known = std::ranges::find(layout.attributes, column.id, &Layout::Attribute::id);
    key.push_back(
        {known != layout.attributes.end() ? *known : Layout::Attribute{column.id, column.name}});
  }
  std::size_t matched = 0;
  for (KeyPart& part : key) {
    const auto given = std::ranges::find(typed, part.column.name, &TypedKey::value_type::first);
    if (given == typed.end()) continue;
    part.value = given->second;
    ++matched;
  }
  if (matched == key.size() && matched == typed.size()) return key;
  const auto names = each_of(key, [](const KeyPart& part) { return part.column.name; });
  fail(Fault::kConfig, "its key is ({}), not ({}); give --key {}=VALUE", fmt::join(names, ", "),
       fmt::join(each_of(typed, &TypedKey::value_type::first), ", "),
       fmt::join(names, "=VALUE --key "));
}

KeyValues canonical_values(postgres::Pool& pool, const std::vector<KeyPart>& key) {
  return pool.use([&](postgres::Connection& source) {
    return each_of(key, [&](const KeyPart& part) { return canonical_value(source, part); });
  });
}

std::set<KeyValues> live_keys(postgres::Pool& pool, postgres::RowSource table,
                              const std::vector<KeyPart>& key, const KeyValues& values,
                              const HashedColumns& hashed) {
  const auto columns = each_of(key, [](const KeyPart& part) { return part.column.id; });
  RowBatch wanted(columns.size());
  wanted.add_row({}, false);
  for (const std::string& value : values) wanted.add(value);
  const RowBatch rows =
      postgres::look_up(
          pool,
          {.source = table, .key = columns, .columns = columns, .unique = false, .hashed = hashed},
          wanted, 0)
          .rows;
  std::set<KeyValues> keys;
  for (std::size_t row = 0; row < rows.rows(); ++row) {
    KeyValues found;
    for (std::size_t at = 0; at < rows.width(); ++at) {
      found.emplace_back(rows.cell(row, at).value_or(""));
    }
    keys.insert(std::move(found));
  }
  return keys;
}

}  // namespace walferry::erase
