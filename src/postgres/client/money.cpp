#include "postgres/client/money.h"

#include "postgres/client/connection.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {

MoneyFormat choose_money_format(Connection& connection, const std::string& locale) {
  MoneyFormat format{locale};
  if (locale == "C") return format;
  try {
    const Result result = connection.query(fmt::format(
        "SET lc_monetary = {0}; SELECT digits, set_config('lc_monetary', CASE digits WHEN {1} THEN "
        "'C' ELSE {0} END, false) FROM scale(0::money::numeric) digits",
        quote_literal(locale), values::kUsualMoneyScale));
    format.scale = static_cast<int>(result.front().integer(0));
  } catch (const Error&) {
    // The server cannot write money in that locale, for the application either.
    if (connection.broken()) throw;
  }
  return format;
}

void require_same_money_format(Connection& connection) {
  if (connection.query(kMoneyLocale).front().text(0) == connection.money().locale) return;
  fail(Fault::kTransient, "its lc_monetary has changed");
}

}  // namespace walferry::postgres
