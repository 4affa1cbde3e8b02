#pragma once

#include <string>

#include "model/values.h"

// A value of `money` is a count of the currency's smallest unit. Only the reader's lc_monetary says
// how many of its digits come after the point: 1000 is $10.00, or 1000 yen.
namespace walferry::postgres {

class Connection;

// SQL for the lc_monetary that the application most likely has: the one set for this role, for the
// database's owner or for the database, or else the one that this session began with.
constexpr const char* kMoneyLocale = R"(
  SELECT coalesce((
    SELECT split_part(setting, '=', 2)
    FROM pg_database d, pg_db_role_setting, unnest(setconfig) setting,
      array_position(ARRAY[(SELECT oid FROM pg_roles WHERE rolname = session_user), datdba, 0],
                     setrole) place
    WHERE datname = current_database() AND starts_with(setting, 'lc_monetary=')
      AND setdatabase IN (0, d.oid) AND place IS NOT NULL
    ORDER BY place, setdatabase = 0 LIMIT 1),
    (SELECT reset_val FROM pg_settings WHERE name = 'lc_monetary')))";

struct MoneyFormat {
  // What kMoneyLocale gave when the connection was made.
  std::string locale;
  int scale = values::kUsualMoneyScale;
};

// Gives the connection, which has the locale C, that of the application if it has another scale.
// Otherwise C stays, so that the text is the same on every server.
[[nodiscard]] MoneyFormat choose_money_format(Connection& connection, const std::string& locale);

// Throws kTransient if the setting has changed, so that all connections are made anew.
void require_same_money_format(Connection& connection);

}  // namespace walferry::postgres
