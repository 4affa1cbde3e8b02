#include "postgres/connection.h"

#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <thread>

#include "base/error.h"
#include "base/log.h"

namespace walferry::postgres {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kSlice{100};

// libpq's messages run over several lines.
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

// libpq gives no SQLSTATE for a failed connection, so its words must decide.
[[noreturn]] void explain_failed_connection(const std::string& message) {
  struct Cause {
    const char* words;
    const char* fix;
  };
  constexpr const char* kPassword =
      "check the user and password in the source's URL, PGPASSWORD or ~/.pgpass";
  constexpr const char* kReplication = "run ALTER ROLE ... REPLICATION for this role";
  constexpr std::array kCauses = {
      Cause{"authentication failed", kPassword},
      Cause{"no password supplied", kPassword},
      Cause{"pg_hba.conf", "allow this role and host in the server's pg_hba.conf"},
      Cause{"certificate", "check sslmode, sslrootcert, sslcert and the host in the source's URL"},
      Cause{"does not support SSL", "turn on ssl on the server, or change sslmode in the URL"},
      Cause{"does not exist", "check the database and user in the source's URL"},
      Cause{"replication role", kReplication},
      Cause{"start WAL sender", kReplication},
      Cause{"permission denied", "grant this role CONNECT on the database"},
      Cause{"not permitted to log in", "run ALTER ROLE ... LOGIN for this role"},
  };
  for (const Cause& cause : kCauses) {
    if (message.find(cause.words) != std::string::npos) {
      fail(Fault::kConfig, "{}; {}", message, cause.fix);
    }
  }
  fail(Fault::kTransient, "cannot reach PostgreSQL: {}", message);
}

PGconn* open(const Endpoint& endpoint, Connection::Purpose purpose) {
  // What comes before dbname is a default that the URL may override.
  const std::array<const char*, 8> keys = {"fallback_application_name",
                                           "connect_timeout",
                                           "keepalives_idle",
                                           "target_session_attrs",
                                           "dbname",
                                           "replication",
                                           "client_encoding",
                                           nullptr};
  const std::array<const char*, 8> values = {
      "walferry",
      "10",
      "30",
      names_several_hosts(endpoint.url) ? "primary" : nullptr,
      endpoint.url.c_str(),
      purpose == Connection::Purpose::kReplication ? "database" : "false",
      "UTF8",
      nullptr};
  return PQconnectdbParams(keys.data(), values.data(), 1);
}

bool ready(int socket, short events, std::chrono::milliseconds limit, int wakeup = -1) {
  std::array<pollfd, 2> watched = {{{socket, events, 0}, {wakeup, POLLIN, 0}}};
  return poll(watched.data(), watched.size(), static_cast<int>(limit.count())) > 0 &&
         watched[0].revents != 0;
}

bool failed(const PGresult* result) {
  const ExecStatusType status = PQresultStatus(result);
  return status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE;
}

}  // namespace

bool names_several_hosts(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr;
       ++option) {
    if (std::string_view(option->keyword).starts_with("host") && option->val != nullptr &&
        std::string_view(option->val).find(',') != std::string_view::npos) {
      return true;
    }
  }
  return false;
}

Cell Row::cell(int column) const {
  if (PQgetisnull(result_, row_, column) == 1) return std::nullopt;
  return std::string_view(PQgetvalue(result_, row_, column),
                          static_cast<std::size_t>(PQgetlength(result_, row_, column)));
}

std::string Row::text(int column) const {
  return std::string(cell(column).value_or(""));
}

std::int64_t Row::integer(int column) const {
  const std::string_view digits = cell(column).value_or("0");
  std::int64_t value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

char Row::letter(int column) const {
  return *PQgetvalue(result_, row_, column);
}

Lsn Row::lsn(int column) const {
  return parse_lsn(cell(column).value_or("")).value_or(0);
}

Result::Result(pg_result* result) : result_(result, PQclear) {
  const int count = PQntuples(result);
  rows_.reserve(static_cast<std::size_t>(count));
  for (int row = 0; row < count; ++row) rows_.emplace_back(result, row);
}

Connection::Connection(Endpoint endpoint, Purpose purpose)
    : endpoint_(std::move(endpoint)),
      connection_(open(endpoint_, purpose), PQfinish),
      copy_data_(nullptr, PQfreemem) {
  if (PQstatus(connection_.get()) != CONNECTION_OK) {
    explain_failed_connection(one_line(PQerrorMessage(connection_.get())));
  }
  if (server_version() < 140000) {
    fail(Fault::kConfig, "the server is PostgreSQL {}; walferry needs 14 or later",
         server_version() / 10000);
  }
  PQsetNoticeProcessor(
      connection_.get(),
      [](void*, const char* message) { log::debug("PostgreSQL says: {}", one_line(message)); },
      nullptr);
  PQsetnonblocking(connection_.get(), 1);
  pin_settings(purpose);
}

Connection::~Connection() = default;

std::unique_ptr<Connection> Connection::reuse(std::unique_ptr<Connection> idle, Endpoint endpoint,
                                              Purpose purpose) {
  // An idle server sends nothing but its farewell.
  if (!idle || idle->broken_ || idle->in_transaction() || ready(idle->socket(), POLLIN, {})) {
    idle.reset();
    return std::make_unique<Connection>(std::move(endpoint), purpose);
  }
  idle->endpoint_.abort = endpoint.abort;
  return idle;
}

void Connection::pin_settings(Purpose purpose) {
  // A SQL_ASCII database may hold bytes that are no UTF-8, and would refuse to send them as such.
  const bool raw =
      PQparameterStatus(connection_.get(), "server_encoding") == std::string_view("SQL_ASCII");
  const auto limit = purpose == Purpose::kQueries ? endpoint_.timeout.count() : 0;
  // Only tcp_user_timeout ends a statement, and its locks, once a frozen reader's socket is full.
  query(fmt::format(
      "SET client_encoding = {1}; SET DateStyle = 'ISO, YMD'; SET TimeZone = 'UTC';"
      "SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex;"
      "SET lc_monetary = 'C'; SET search_path = pg_catalog; SET standard_conforming_strings = on;"
      "SET quote_all_identifiers = off; SET row_security = off; SET jit = off;"
      "SET synchronous_commit = local; SET default_transaction_read_only = off;"
      "SET default_transaction_isolation = 'read committed'; SET idle_session_timeout = 0;"
      "SET statement_timeout = {0}; SET idle_in_transaction_session_timeout = {0};"
      "SET tcp_user_timeout = {0}; SET lock_timeout = {2}",
      limit, raw ? "SQL_ASCII" : "UTF8", purpose == Purpose::kQueries ? 1000 : 0));
}

void Connection::give_up(const std::string& reason) {
  broken_ = true;
  connection_.reset();
  fail(Fault::kTransient, "lost the connection to PostgreSQL: {}", reason);
}

void Connection::refuse(const pg_result* result) {
  const std::string state = one_line(PQresultErrorField(result, PG_DIAG_SQLSTATE));
  const std::string severity = one_line(PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED));
  if (state.empty()) give_up(one_line(PQresultErrorMessage(result)));
  std::string message = one_line(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
  if (const char* detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL)) {
    message += " (" + one_line(detail) + ")";
  }
  if (severity != "ERROR") give_up(message);
  fail(Fault::kRejected, "PostgreSQL says: {}", message);
}

void Connection::flush() {
  const auto deadline = Clock::now() + endpoint_.timeout;
  while (true) {
    const int left = PQflush(connection_.get());
    if (left == 0) return;
    if (left < 0) give_up(one_line(PQerrorMessage(connection_.get())));
    if (endpoint_.abort.stop_requested()) give_up("walferry is closing it");
    if (Clock::now() > deadline) give_up("the server takes no more data");
    ready(socket(), POLLOUT, kSlice);
  }
}

void Connection::send(const std::string& sql, const Parameters& parameters) {
  if (broken_) give_up("it was closed earlier");
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
  const int sent = values.empty() ? PQsendQuery(connection_.get(), sql.c_str())
                                  : PQsendQueryParams(connection_.get(), sql.c_str(),
                                                      static_cast<int>(values.size()), nullptr,
                                                      values.data(), nullptr, nullptr, 0);
  if (sent == 0) give_up(one_line(PQerrorMessage(connection_.get())));
  flush();
}

bool Connection::wait_readable(std::chrono::milliseconds limit, int wakeup) {
  if (endpoint_.abort.stop_requested()) give_up("walferry is closing it");
  if (!ready(socket(), POLLIN, limit, wakeup)) return false;
  if (PQconsumeInput(connection_.get()) == 0) give_up(one_line(PQerrorMessage(connection_.get())));
  return true;
}

void Connection::await_input(const Patience& patience) {
  // A little longer than statement_timeout, whose error says more.
  const auto deadline = Clock::now() + endpoint_.timeout + std::chrono::seconds(1);
  while (!wait_readable(kSlice)) {
    if (patience) {
      patience();
    } else if (Clock::now() > deadline) {
      give_up(fmt::format("no answer for {} ms", endpoint_.timeout.count()));
    }
  }
}

Connection::ResultPtr Connection::next_result(const Patience& patience) {
  while (PQisBusy(connection_.get()) == 1) await_input(patience);
  return {PQgetResult(connection_.get()), PQclear};
}

Result Connection::finish(const Patience& patience) {
  ResultPtr last(nullptr, PQclear);
  while (ResultPtr result = next_result(patience)) {
    if (PQresultStatus(result.get()) == PGRES_COPY_IN) give_up("the server ended the stream");
    if (PQresultStatus(result.get()) == PGRES_COPY_OUT) give_up("a COPY broke off");
    if (!last || !failed(last.get())) last = std::move(result);
    if (PQstatus(connection_.get()) != CONNECTION_OK) refuse(last.get());
  }
  if (last && failed(last.get())) refuse(last.get());
  return Result(last.release());
}

Result Connection::query(const std::string& sql, const Parameters& parameters) {
  send(sql, parameters);
  return finish({});
}

Result Connection::query_patiently(const std::string& sql, const Patience& patience) {
  send(sql, {});
  return finish(patience);
}

void Connection::query_rows(const std::string& sql, const Parameters& parameters,
                            const std::function<bool(const Row&)>& visit) {
  send(sql, parameters);
  PQsetSingleRowMode(connection_.get());
  while (const ResultPtr result = next_result({})) {
    if (PQresultStatus(result.get()) != PGRES_SINGLE_TUPLE) {
      finish({});
      if (failed(result.get())) refuse(result.get());
      return;
    }
    // If `visit` throws, rows are left unread and the connection is of no more use.
    broken_ = true;
    if (!visit(Row(result.get(), 0))) {
      connection_.reset();
      return;
    }
    broken_ = false;
  }
}

void Connection::start_copy(const std::string& sql, const Patience& patience) {
  send(sql, {});
  const ResultPtr result = next_result(patience);
  const ExecStatusType status = PQresultStatus(result.get());
  copy_is_binary_ = PQbinaryTuples(result.get()) == 1;
  if (status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) return;
  if (PQstatus(connection_.get()) == CONNECTION_OK) finish({});
  refuse(result.get());
}

Connection::Copy Connection::read_copy(std::string_view& data) {
  char* buffer = nullptr;
  copy_data_.reset();
  const int size = PQgetCopyData(connection_.get(), &buffer, 1);
  if (size > 0) {
    copy_data_.reset(buffer);
    data = std::string_view(buffer, static_cast<std::size_t>(size));
    return Copy::kData;
  }
  if (size == 0) return Copy::kNothingYet;
  if (size < -1) give_up(one_line(PQerrorMessage(connection_.get())));
  finish({});
  return Copy::kEnded;
}

void Connection::drain_copy(const CopyRowBuffer::Visit& visit, const Patience& patience) {
  constexpr std::size_t kBulkBytes = std::size_t{256} << 10;
  CopyRowBuffer buffer(copy_is_binary_);
  std::size_t bytes = 0;
  // Unlike PQgetCopyData, this allocates nothing.
  const CopyRowBuffer::Read read = [source = connection_.get()](char* into, int room) {
    return PQgetlineAsync(source, into, room);
  };
  const CopyRowBuffer::Visit count_and_visit = [&](CopyRows rows) {
    for (const std::string_view row : rows) bytes += row.size();
    visit(rows);
  };
  while (true) {
    // If `visit` throws, the COPY is left open and the connection is of no more use.
    broken_ = true;
    const bool ended = buffer.drain(read, count_and_visit) < 0;
    broken_ = false;
    if (ended) break;
    if (wait_readable(std::chrono::milliseconds::zero())) continue;
    // The server sends 8 kB at a time, and waking for each costs both sides more than a pause.
    if (bytes >= kBulkBytes) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    await_input(patience);
  }
  finish({});
}

void Connection::write_copy(std::string_view data) {
  if (PQputCopyData(connection_.get(), data.data(), static_cast<int>(data.size())) != 1) {
    give_up(one_line(PQerrorMessage(connection_.get())));
  }
  flush();
}

void Connection::end_copy() {
  if (PQputCopyEnd(connection_.get(), nullptr) != 1) {
    give_up(one_line(PQerrorMessage(connection_.get())));
  }
  flush();
}

bool Connection::in_transaction() const {
  return !broken_ && PQtransactionStatus(connection_.get()) != PQTRANS_IDLE;
}

int Connection::server_version() const {
  return PQserverVersion(connection_.get());
}

int Connection::backend_pid() const {
  return PQbackendPID(connection_.get());
}

int Connection::socket() const {
  return PQsocket(connection_.get());
}

// libpq gives no SQLSTATE for a failed connection.
bool refused_for_shutdown(std::string_view error) {
  return error.find("the database system is shutting down") != std::string_view::npos;
}

Transaction::Transaction(Connection& connection, const std::string& begin)
    : connection_(connection) {
  connection_.query(begin);
}

Transaction::~Transaction() {
  try {
    if (connection_.in_transaction()) connection_.query("ROLLBACK");
  } catch (const Error& error) {
    // The connection is broken now, which ends the transaction as well.
    log::debug("{}", error.what());
  }
}

void Transaction::commit() {
  connection_.query("COMMIT");
}

}  // namespace walferry::postgres
