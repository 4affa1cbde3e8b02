#include "clickhouse/history/hash_table.h"

#include <fmt/format.h>

#include "clickhouse/client/sql.h"
#include "clickhouse/encoding/binary.h"
#include "clickhouse/history/design.h"

namespace walferry::clickhouse::history {
namespace {

// A text goes by the server's sipHash128 of it.
constexpr std::size_t kTextIdBytes = 16;
constexpr std::size_t kHashesInsertBytes = std::size_t{16} << 20;

void store_hashes(Server& server, const TableName& table, const std::string& text,
                  const HashSecret& secret, const TableName& scratch) {
  const std::string statement =
      fmt::format("INSERT INTO {} FORMAT RowBinary\n", identifier(scratch));
  std::string insert = statement;
  const auto flush = [&] {
    TextBody body(insert);
    if (insert.size() > statement.size()) server.insert(body, {});
    insert = statement;
  };
  std::string pending;
  const auto take = [&](std::string_view piece) {
    pending += piece;
    std::string_view rest = pending;
    for (std::string_view after = rest; const auto row = take_string(after); rest = after) {
      // The NUL tells a row from the text of an error that ends the answer.
      if (!row->starts_with('\0') || row->size() <= kTextIdBytes) break;
      insert += row->substr(1, kTextIdBytes);
      put_string(insert, secret.hash(row->substr(1 + kTextIdBytes)));
    }
    pending.erase(0, pending.size() - rest.size());
    if (insert.size() >= kHashesInsertBytes) flush();
  };
  const std::string end = server.stream(
      fmt::format("SELECT concat(char(0), sipHash128(_walferry_text), _walferry_text) FROM "
                  "(SELECT ifNull({}, '') AS _walferry_text FROM {} GROUP BY _walferry_text) "
                  "FORMAT RowBinary",
                  text, identifier(table)),
      take, {{"max_bytes_before_external_group_by", "268435456"}});
  if (!pending.empty()) server.fail_incomplete(end);
  flush();
}

}  // namespace

std::string join_hashes(Server& server, const TableName& table,
                        const std::vector<std::string>& texts, const HashSecret& secret,
                        const TableName& scratch) {
  std::string joins;
  if (texts.empty()) return joins;
  server.execute(
      fmt::format("CREATE TABLE {} (id FixedString({}), hash String) ENGINE = MergeTree ORDER BY "
                  "tuple()",
                  identifier(scratch), kTextIdBytes));
  for (std::size_t at = 0; at < texts.size(); ++at) {
    store_hashes(server, table, texts[at], secret, scratch);
    joins += fmt::format(
        " LEFT ANY JOIN (SELECT id AS {0}_id, hash AS {0} FROM {1}) AS {0}_table "
        "ON sipHash128(ifNull({2}, '')) = {0}_id",
        hash_alias(at), identifier(scratch), texts[at]);
  }
  return joins;
}

}  // namespace walferry::clickhouse::history
