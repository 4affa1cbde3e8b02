#include "postgres/client/connection.h"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <charconv>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/timing.h"
#include "model/utf8.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

constexpr std::chrono::milliseconds kSlice{100};

// A role, a database, the server or PGOPTIONS may have set any of these otherwise.
constexpr std::array kPinnedSettings = {
    // How values are written and read.
    "DateStyle = 'ISO, YMD'", "TimeZone = 'UTC'", "IntervalStyle = postgres",
    "extra_float_digits = 3", "bytea_output = hex", "array_nulls = on", "xmloption = content",
    // What a statement means, and which rows it finds.
    "search_path = pg_catalog", "standard_conforming_strings = on", "quote_all_identifiers = off",
    "transform_null_equals = off", "row_security = on", "gin_fuzzy_search_limit = 0",
    // Reading a range or a key must not become reading the table, or locking its parent.
    "enable_tidscan = on", "enable_indexscan = on", "enable_seqscan = on", "enable_nestloop = on",
    "enable_partition_pruning = on", "constraint_exclusion = partition", "jit = off",
    // Transactions, and the session's life.
    "synchronous_commit = local", "default_transaction_read_only = off",
    "default_transaction_isolation = 'read committed'", "idle_session_timeout = 0",
    "exit_on_error = off", "client_min_messages = notice"};

// Neon's disk does not outlast a crash. What does is with its safekeepers, which PostgreSQL knows
// as a synchronous standby of this name. Anywhere else a standby that is away must not hold us up.
constexpr const char* kAwaitRemoteLog =
    "CASE current_setting('synchronous_standby_names') WHEN 'walproposer' "
    "THEN set_config('synchronous_commit', 'on', false) = 'on' END";

bool ready(int socket, short events, std::chrono::milliseconds limit, int wakeup = -1) {
  std::array<pollfd, 2> watched = {{{socket, events, 0}, {wakeup, POLLIN, 0}}};
  return poll(watched.data(), watched.size(), static_cast<int>(limit.count())) > 0 &&
         watched[0].revents != 0;
}

bool failed(const PGresult* result) {
  const ExecStatusType status = PQresultStatus(result);
  return status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE;
}

// Gives the connection, which has the locale C, that of the application if it has another scale.
// Otherwise C stays, so that the text is the same on every server.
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

}  // namespace

Cell Row::cell(int column, Charset::Use use) const {
  if (PQgetisnull(result_, row_, column) == 1) return std::nullopt;
  const std::string_view text(PQgetvalue(result_, row_, column),
                              static_cast<std::size_t>(PQgetlength(result_, row_, column)));
  if (charset_ == nullptr || is_ascii(text)) return text;
  return charset_->decode(text, use, decoded_.emplace_front());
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

Result::Result(pg_result* result, const Charset* charset) : result_(result, PQclear) {
  const int count = PQntuples(result);
  rows_.reserve(static_cast<std::size_t>(count));
  for (int row = 0; row < count; ++row) rows_.emplace_back(result, row, charset);
}

Connection::Connection(Endpoint endpoint, Purpose purpose)
    : endpoint_(std::move(endpoint)),
      connection_(log_in(endpoint_, purpose == Purpose::kReplication, "")),
      copy_data_(nullptr, PQfreemem) {
  if (server_version() < 140000) {
    fail(Fault::kConfig, "the server is PostgreSQL {}; walferry needs 14 or later",
         server_version() / 10000);
  }
  const std::string options = options_without_timeouts(connection_.get());
  const auto deadline = Clock::now() + endpoint_.timeout;
  try {
    set_up(purpose);
  } catch (const Error&) {
    // A timeout of the role's can strike before the statement that turns it off.
    if (endpoint_.abort.stop_requested() || Clock::now() > deadline) throw;
    connection_ = log_in(endpoint_, purpose == Purpose::kReplication, options);
    broken_ = false;
    set_up(purpose);
  }
}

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

void Connection::set_up(Purpose purpose) {
  PQsetNoticeProcessor(
      connection_.get(),
      [](void*, const char* message) { log::debug("PostgreSQL says: {}", one_line(message)); },
      nullptr);
  PQsetnonblocking(connection_.get(), 1);
  const std::string encoding = one_line(PQparameterStatus(connection_.get(), "server_encoding"));
  const auto limit = purpose == Purpose::kQueries ? endpoint_.timeout.count() : 0;
  // Only tcp_user_timeout ends a statement, and its locks, once a frozen reader's socket is full.
  const Result locale = query(fmt::format(
      "{0}SET statement_timeout = {1}; SET idle_in_transaction_session_timeout = {1};"
      "SET tcp_user_timeout = {1}; SET lock_timeout = {2}; SET client_encoding = {3}; SET {4};"
      "SET lc_monetary = 'C'; SELECT ({5}), {6}",
      server_version() >= 170000 ? "SET transaction_timeout = 0; " : "", limit,
      purpose == Purpose::kQueries ? 1000 : 0, quote_literal(encoding),
      fmt::join(kPinnedSettings, "; SET "), kMoneyLocale, kAwaitRemoteLog));
  log_is_remote_ = locale.front().flag(1);
  money_ = choose_money_format(*this, locale.front().text(0));
  if (encoding == "SQL_ASCII") {
    charset_ = endpoint_.utf8_keys ? &Charset::any_bytes() : nullptr;
  } else if (encoding != "UTF8") {
    charset_ = &learn_charset(*this, encoding);
  }
}

std::string Connection::decoded(const char* message) const {
  const std::string line = one_line(message);
  std::string scratch;
  return charset_ == nullptr ? line
                             : std::string(charset_->decode(line, Charset::Use::kValue, scratch));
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
  std::string message = decoded(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
  if (const char* detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL)) {
    message += " (" + decoded(detail) + ")";
  }
  if (severity != "ERROR") give_up(message);
  throw Refused(Fault::kRejected, "PostgreSQL says: " + message, state);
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
  std::forward_list<std::string> kept;
  const auto encoded = [&](const std::string& text) {
    return (charset_ == nullptr ? text : kept.emplace_front(charset_->encode(text))).c_str();
  };
  for (const std::string& parameter : parameters) values.push_back(encoded(parameter));
  const int sent = values.empty() ? PQsendQuery(connection_.get(), encoded(sql))
                                  : PQsendQueryParams(connection_.get(), encoded(sql),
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
  return {last.release(), charset_};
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
    if (!visit(Row(result.get(), 0, charset_))) {
      connection_.reset();
      return;
    }
    broken_ = false;
  }
}

void Connection::start_copy(const std::string& sql, const Patience& patience) {
  send(sql, {});
  ResultPtr result = next_result(patience);
  while (PQresultStatus(result.get()) == PGRES_COMMAND_OK) result = next_result(patience);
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

int Connection::socket() const {
  return PQsocket(connection_.get());
}

Transaction::~Transaction() {
  try {
    if (connection_.in_transaction()) connection_.query("ROLLBACK");
  } catch (const Error& error) {
    // The connection is broken now, which ends the transaction as well.
    log::debug("{}", error.what());
  }
}

}  // namespace walferry::postgres
