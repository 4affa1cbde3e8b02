#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

std::string enclose(std::string_view text, char quote) {
  std::string quoted(1, quote);
  for (const char c : text) {
    if (c == quote) quoted += quote;
    quoted += c;
  }
  return quoted + quote;
}

}  // namespace

std::string quote_name(std::string_view name) {
  return enclose(name, '"');
}

std::string quote_name(const TableName& name) {
  return quote_name(name.space) + "." + quote_name(name.table);
}

std::string quote_literal(std::string_view value) {
  return enclose(value, '\'');
}

std::string lock_key_sql(std::string_view name, int bits) {
  // Not hashtext, whose values may differ between server versions. A slot's name is ASCII, and
  // not every encoding converts to UTF8.
  return "('x' || left(encode(sha256(convert_to(" + quote_literal(name) +
         ", 'SQL_ASCII')), 'hex'), 8))::bit(" + std::to_string(bits) + ")::int";
}

std::string lock_first(std::string_view from) {
  // Unlike LOCK, this needs no privilege on the whole table, and leaves partitions alone.
  return "PREPARE walferry_lock AS SELECT FROM " + std::string(from) +
         "; DEALLOCATE walferry_lock; " + kWaitNoMore + "; ";
}

void ArrayText::add(std::string_view element) {
  if (!elements_.empty()) elements_ += ',';
  elements_ += '"';
  for (const char c : element) {
    if (c == '"' || c == '\\') elements_ += '\\';
    elements_ += c;
  }
  elements_ += '"';
}

}  // namespace walferry::postgres
