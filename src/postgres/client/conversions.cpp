#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/guarded.h"
#include "base/log.h"
#include "model/values.h"
#include "postgres/client/connection.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

using Characters = std::vector<Charset::Character>;

// The one encoding that PostgreSQL converts to UTF-8 only by way of others.
constexpr std::string_view kMule = "MULE_INTERNAL";

// A run of characters of one size, each as the number that its bytes make.
struct Block {
  std::uint32_t first = 0;
  std::uint32_t last = 0;
  int size = 0;
  std::string via;
};

std::vector<Block> blocks_of(const std::string& encoding) {
  if (encoding == kMule) {
    return {{0x81A0, 0x81FF, 2, "LATIN1"},     {0x82A0, 0x82FF, 2, "LATIN2"},
            {0x83A0, 0x83FF, 2, "LATIN3"},     {0x84A0, 0x84FF, 2, "LATIN4"},
            {0x89A1, 0x89FE, 2, "EUC_JP"},     {0x8BA0, 0x8BFF, 2, "KOI8R"},
            {0x91A1A1, 0x91FEFE, 3, "EUC_CN"}, {0x92A1A1, 0x92FEFE, 3, "EUC_JP"},
            {0x93A1A1, 0x93FEFE, 3, "EUC_KR"}, {0x94A1A1, 0x94FEFE, 3, "EUC_JP"},
            {0x95A1A1, 0x96FEFE, 3, "EUC_TW"}};
  }
  if (!encoding.starts_with("EUC_")) return {{0x80, 0xFF, 1, encoding}};
  std::vector<Block> blocks = {{0xA1A1, 0xFEFE, 2, encoding}};
  if (encoding == "EUC_TW") blocks.push_back({0x8EA1A1A1, 0x8EA7FEFE, 4, encoding});
  if (encoding.starts_with("EUC_J")) {
    blocks.push_back({0x8EA1, 0x8EFE, 2, encoding});
    blocks.push_back({0x8FA1A1, 0x8FFEFE, 3, encoding});
  }
  return blocks;
}

// SQL for the block's characters, as `own`. A byte after the first is at least 0xA0.
std::string characters_sql(const Block& block) {
  return fmt::format(
      "SELECT decode(to_hex(code), 'hex') AS own FROM generate_series({}::int8, {}) code "
      "WHERE code < 256 OR code & 255 >= 160 AND (code < 65536 OR (code >> 8) & 255 >= 160)",
      block.first, block.last);
}

std::string conversion_sql(const std::string& encoding, const Block& block, std::string_view own) {
  return fmt::format("convert(convert({0}, {1}, {2}), {2}, 'UTF8')", own, quote_literal(encoding),
                     quote_literal(block.via));
}

std::string bytes_in(const Row& row, int column) {
  std::string bytes;
  if (!values::parse_bytes(row.text(column), bytes)) {
    fail(Fault::kTransient, "PostgreSQL sent a character that makes no sense");
  }
  return bytes;
}

// Only PL/pgSQL can catch the error for a character, which then stays out of the server's log. The
// array grows outside the block that catches, since within it each append would copy the whole.
void ask_at_once(Connection& connection, const std::string& encoding, const Block& block,
                 Characters& known) {
  constexpr const char* kQuery = R"(
    DO $$ DECLARE own bytea; utf8 bytea; pairs text[] := ARRAY[]::text[]; BEGIN
      FOR own IN {} LOOP
        BEGIN utf8 := {}; EXCEPTION WHEN data_exception THEN CONTINUE; END;
        pairs := array_append(pairs, own::text || ':' || utf8::text);
      END LOOP;
      PERFORM set_config('walferry.characters', array_to_string(pairs, ' '), true);
    END $$;
    SELECT split_part(pair, ':', 1), split_part(pair, ':', 2)
    FROM string_to_table(current_setting('walferry.characters'), ' ') pair)";
  for (const Row& row : connection.query(
           fmt::format(kQuery, characters_sql(block), conversion_sql(encoding, block, "own")))) {
    known.push_back({bytes_in(row, 0), bytes_in(row, 1)});
  }
}

void ask_one_by_one(Connection& connection, const std::string& encoding, const Block& block,
                    Characters& known) {
  const std::string sql = "SELECT " + conversion_sql(encoding, block, "$1::bytea");
  for (const Row& row : connection.query(characters_sql(block))) {
    try {
      const Result converted = connection.query(sql, {row.text(0)});
      known.push_back({bytes_in(row, 0), bytes_in(converted.front(), 0)});
    } catch (const Refused& refused) {
      if (!refused.code().starts_with(sqlstate::kDataException)) throw;
    }
  }
}

// The twin that a UTF-8 client would have written comes first.
void prefer_twins(Connection& connection, const std::string& encoding, Characters& known) {
  std::set<std::string_view> seen;
  ArrayText shared;
  for (const Charset::Character& character : known) {
    if (!seen.insert(character.utf8).second) shared.add(values::format_bytes(character.utf8));
  }
  std::set<std::string> preferred;
  for (const Row& row :
       connection.query("SELECT convert(utf8, 'UTF8', $2) FROM unnest($1::bytea[]) utf8",
                        {shared.text(), encoding})) {
    preferred.insert(bytes_in(row, 0));
  }
  std::ranges::stable_partition(
      known, [&](const Charset::Character& each) { return preferred.contains(each.own); });
}

std::unique_ptr<Charset> ask(Connection& connection, const std::string& encoding) {
  constexpr const char* kMayCatch =
      "SELECT FROM pg_language WHERE lanname = 'plpgsql' AND has_language_privilege(oid, 'USAGE')";
  const bool may_catch = !connection.query(kMayCatch).empty();
  if (!may_catch) {
    log::warn(
        "asking PostgreSQL about each character of {} in turn, which is slow and puts errors in "
        "its log; to avoid that, run GRANT USAGE ON LANGUAGE plpgsql for walferry's role",
        encoding);
  }
  Charset::Sizes sizes;
  sizes.fill(encoding.starts_with("EUC_") ? 2 : 1);
  Characters known;
  for (const Block& block : blocks_of(encoding)) {
    const int shift = 8 * (block.size - 1);
    for (std::uint32_t lead = block.first >> shift; lead <= block.last >> shift; ++lead) {
      sizes.at(lead) = static_cast<std::uint8_t>(block.size);
    }
    (may_catch ? ask_at_once : ask_one_by_one)(connection, encoding, block, known);
  }
  if (encoding != kMule) prefer_twins(connection, encoding, known);
  return std::make_unique<Charset>(encoding, sizes, known);
}

}  // namespace

const Charset& learn_charset(Connection& connection, const std::string& encoding) {
  // No lock is held while asking, so that a server that hangs holds up no other source.
  static Guarded<std::map<std::pair<std::string, int>, std::unique_ptr<Charset>>> learnt;
  const std::pair key(encoding, connection.server_version());
  if (const Charset* known = learnt.with([&](auto& all) { return all[key].get(); })) return *known;
  std::unique_ptr<Charset> charset = ask(connection, encoding);
  return *learnt.with([&](auto& all) {
    if (!all[key]) all[key] = std::move(charset);
    return all[key].get();
  });
}

}  // namespace walferry::postgres
