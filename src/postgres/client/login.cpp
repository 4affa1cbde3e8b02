#include "postgres/client/login.h"

#include <libpq-fe.h>

#include <array>
#include <string_view>
#include <utility>

#include "base/each_of.h"
#include "base/program.h"
#include "postgres/client/refused.h"

namespace walferry::postgres {
namespace {

using Options = std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)>;

// libpq puts this after the severity of what a server has said.
constexpr std::string_view kServerSays = ":  ";

struct Cause {
  std::string_view sign;
  const char* fix;
};

constexpr const char* kPassword =
    "check the user and password in the source's URL, password_command, PGPASSWORD or ~/.pgpass";
constexpr const char* kReplication =
    "run ALTER ROLE ... REPLICATION for this role or, on Amazon RDS and Aurora, GRANT "
    "rds_replication TO it";
constexpr const char* kMissing = "check the database and user in the source's URL";

// A message's words tell more than its SQLSTATE does, so they come first. The code is for a server
// that speaks another language than English.
constexpr std::array kByWords = {
    Cause{"authentication failed", kPassword},
    Cause{"no password supplied", kPassword},
    Cause{"pg_hba.conf", "allow this role and host in the server's pg_hba.conf"},
    Cause{"certificate", "check sslmode, sslrootcert, sslcert and the host in the source's URL"},
    Cause{"does not support SSL", "turn on ssl on the server, or change sslmode in the URL"},
    Cause{"does not exist", kMissing},
    Cause{"replication role", kReplication},
    Cause{"start WAL sender", kReplication},
    Cause{"permission denied", "grant this role CONNECT on the database"},
    Cause{"not permitted to log in", "run ALTER ROLE ... LOGIN for this role"},
};
constexpr std::array kByCode = {
    Cause{"28P01", kPassword},
    Cause{"28000", "check that the URL's role exists, has LOGIN, and is allowed in pg_hba.conf"},
    Cause{"3D000", kMissing},
    Cause{sqlstate::kInsufficientPrivilege,
          "grant this role CONNECT on the database, and run ALTER ROLE ... REPLICATION for it"},
};

// Empty if it is not set.
std::string value_in(const Options& options, std::string_view keyword) {
  for (const auto* each = options.get(); each != nullptr && each->keyword != nullptr; ++each) {
    if (each->keyword == keyword && each->val != nullptr) return each->val;
  }
  return "";
}

// Empty if there is no command. Neither the command nor anything that it prints goes into an error.
std::string fetch_password(const Endpoint& endpoint) {
  constexpr int kShellCannotRun = 126;
  constexpr int kShellCannotFind = 127;
  if (endpoint.password_command.empty()) return "";
  ProgramResult result = run_program({"/bin/sh", "-c", endpoint.password_command}, {},
                                     endpoint.timeout, endpoint.abort);
  if (result.status == kShellCannotRun || result.status == kShellCannotFind) {
    fail(Fault::kConfig,
         "password_command {}, as for a program that is missing or may not be run; give its full "
         "path, and check its permissions",
         result.failure);
  }
  if (!result.failure.empty()) {
    fail(Fault::kTransient,
         "password_command {}; its output is never shown, so run it by hand as walferry's user",
         result.failure);
  }
  std::string password = std::move(result.output);
  password.erase(password.find_last_not_of("\r\n") + 1);
  if (password.empty() ||
      password.find_first_of(std::string_view("\n\0", 2)) != std::string::npos) {
    fail(Fault::kConfig, "password_command printed {}; have it print the password and nothing else",
         password.empty() ? "nothing" : "more than one line of text");
  }
  return password;
}

Handle connect(const Endpoint& endpoint, bool replication, const std::string& options) {
  const std::string password = fetch_password(endpoint);
  // What comes before dbname is a default that the URL may override. An empty value is left out.
  const std::array<std::pair<const char*, const char*>, 10> settings = {{
      {"fallback_application_name", "walferry"},
      {"connect_timeout", "10"},
      {"keepalives_idle", "30"},
      {"target_session_attrs", names_several_hosts(endpoint.url) ? "primary" : ""},
      {"dbname", endpoint.url.c_str()},
      {"password", password.c_str()},
      {"replication", replication ? "database" : "false"},
      // SQL_ASCII means no conversion, which every database can do.
      {"client_encoding", "SQL_ASCII"},
      {"options", options.c_str()},
      {nullptr, nullptr},
  }};
  const auto keys = each_of(settings, [](const auto& setting) { return setting.first; });
  const auto values = each_of(settings, [](const auto& setting) { return setting.second; });
  return {PQconnectdbParams(keys.data(), values.data(), 1), PQfinish};
}

// libpq gives a refusal's SQLSTATE only in its message, and only if it was told to beforehand. So
// this tries again, which may succeed.
std::string code_of_another_try(PGconn* connection) {
  constexpr std::size_t kCodeSize = 5;
  const PGVerbosity usual = PQsetErrorVerbosity(connection, PQERRORS_SQLSTATE);
  PQreset(connection);
  PQsetErrorVerbosity(connection, usual);
  const std::string message = PQerrorMessage(connection);
  const std::size_t at = message.rfind(kServerSays);
  return at == std::string::npos ? "" : message.substr(at + kServerSays.size(), kCodeSize);
}

}  // namespace

Handle log_in(const Endpoint& endpoint, bool replication, const std::string& options) {
  Handle connection = connect(endpoint, replication, options);
  if (PQstatus(connection.get()) == CONNECTION_OK) return connection;

  const std::string said = PQerrorMessage(connection.get());
  const std::string message = one_line(said.c_str());
  for (const auto& [words, fix] : kByWords) {
    if (message.find(words) != std::string::npos) fail(Fault::kConfig, "{}; {}", message, fix);
  }
  const std::string code =
      said.find(kServerSays) == std::string::npos ? "" : code_of_another_try(connection.get());
  if (PQstatus(connection.get()) == CONNECTION_OK) return connection;
  if (code == sqlstate::kTransactionTimeout && options.empty()) {
    return log_in(endpoint, replication, options_without_timeouts(connection.get()));
  }
  for (const auto& [known, fix] : kByCode) {
    if (code == known) fail(Fault::kConfig, "{}; {}", message, fix);
  }
  throw Refused(Fault::kTransient, "cannot reach PostgreSQL: " + message, code);
}

std::string options_without_timeouts(pg_conn* connection) {
  std::string text = value_in({PQconninfo(connection), PQconninfoFree}, "options");
  text += " -c statement_timeout=0 -c idle_session_timeout=0 -c lock_timeout=0";
  // No version is known if this very timeout has ended the login.
  const int version = PQserverVersion(connection);
  return version == 0 || version >= 170000 ? text + " -c transaction_timeout=0" : text;
}

bool names_several_hosts(const std::string& url) {
  const Options options(PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  return (value_in(options, "host") + value_in(options, "hostaddr")).find(',') != std::string::npos;
}

std::string one_line(const char* message) {
  std::string line;
  for (const char c : std::string_view(message == nullptr ? "" : message)) {
    const bool space = c == '\n' || c == '\t' || c == ' ';
    if (!space) {
      line += c;
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  if (!line.empty() && line.back() == ' ') line.pop_back();
  return line;
}

}  // namespace walferry::postgres
