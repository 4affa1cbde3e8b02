#pragma once

#include <chrono>
#include <cstdint>
#include <forward_list>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "model/row_batch.h"
#include "model/values.h"
#include "model/version.h"
#include "postgres/client/charset.h"
#include "postgres/client/copy_rows.h"
#include "postgres/client/endpoint.h"
#include "postgres/client/login.h"
#include "postgres/client/refused.h"

struct pg_result;

namespace walferry::postgres {

using Oid = std::uint32_t;
using Xid = std::uint32_t;

// Without the log, a position is the server's time in microseconds on top of this. No log gets that
// far, so such a position is known for what it is, and a load at one outranks all that was
// streamed.
constexpr Lsn kClockPositions = Lsn{1} << 55;

// A value of `money` is a count of the currency's smallest unit. Only the reader's lc_monetary says
// how many of its digits come after the point: 1000 is $10.00, or 1000 yen.
//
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

// One row of a Result, which must outlive it.
class Row {
 public:
  Row(const pg_result* result, int row, const Charset* charset)
      : result_(result), row_(row), charset_(charset) {}

  // What can be sent back to the server is a key. A table's other columns are values.
  [[nodiscard]] Cell cell(int column, Charset::Use use = Charset::Use::kKey) const;
  // These read NULL as empty, zero or false.
  [[nodiscard]] std::string text(int column) const {
    return std::string(cell(column).value_or(""));
  }
  [[nodiscard]] std::int64_t integer(int column) const;
  [[nodiscard]] Oid oid(int column) const { return static_cast<Oid>(integer(column)); }
  [[nodiscard]] bool flag(int column) const { return cell(column) == "t"; }
  [[nodiscard]] char letter(int column) const;
  [[nodiscard]] Lsn lsn(int column) const {
    return parse_lsn(cell(column).value_or("")).value_or(0);
  }

 private:
  const pg_result* result_;
  int row_;
  const Charset* charset_;
  mutable std::forward_list<std::string> decoded_;
};

class Result {
 public:
  Result(pg_result* result, const Charset* charset);

  [[nodiscard]] bool empty() const { return rows_.empty(); }
  [[nodiscard]] auto begin() const { return rows_.begin(); }
  [[nodiscard]] auto end() const { return rows_.end(); }
  [[nodiscard]] const Row& front() const { return rows_.at(0); }

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
  std::vector<Row> rows_;
};

// A libpq connection whose text formats are pinned and whose waits are bounded. It throws Error:
// kTransient once it is broken, and a kRejected Refused for a statement that the server refuses.
// Statements, parameters and results are UTF-8; what a COPY brings is for `charset` to decode. One
// thread at a time may use it.
class Connection {
 public:
  enum class Purpose : std::uint8_t { kQueries, kReplication };
  using Parameters = std::vector<std::string>;
  // Called about ten times a second while a statement runs that may take any time.
  using Patience = std::function<void()>;

  explicit Connection(Endpoint endpoint, Purpose purpose = Purpose::kQueries);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Gives `idle` with the endpoint's abort, or a new connection if it is null or has been closed.
  [[nodiscard]] static std::unique_ptr<Connection> reuse(std::unique_ptr<Connection> idle,
                                                         Endpoint endpoint, Purpose purpose);

  // Without parameters there may be several statements; the result is the last one's.
  Result query(const std::string& sql, const Parameters& parameters = {});
  Result query_patiently(const std::string& sql, const Patience& patience);
  // Hands over rows as they come. If `visit` returns false, the rest are given up and the
  // connection is closed, which is the one way to cancel that cannot hit a later statement.
  void query_rows(const std::string& sql, const Parameters& parameters,
                  const std::function<bool(const Row&)>& visit);

  // The last statement opens a COPY from the server, or one in both directions.
  void start_copy(const std::string& sql, const Patience& patience = {});
  enum class Copy : std::uint8_t { kData, kNothingYet, kEnded };
  // Does not wait. `data` is valid until the next call.
  Copy read_copy(std::string_view& data);
  // Hands over the rows, some at a time, until the COPY ends.
  void drain_copy(const CopyRowBuffer::Visit& visit, const Patience& patience = {});
  void write_copy(std::string_view data);
  void end_copy();
  // Whether anything arrived within `limit`. It ends sooner if `wakeup` becomes readable.
  bool wait_readable(std::chrono::milliseconds limit, int wakeup = -1);

  // Null if the database's text needs no decoding.
  [[nodiscard]] const Charset* charset() const { return charset_; }
  [[nodiscard]] const MoneyFormat& money() const { return money_; }
  // As on Neon: a crash can erase log that is flushed, up to the last synchronous commit. This
  // connection's commits are then synchronous.
  [[nodiscard]] bool log_is_remote() const { return log_is_remote_; }
  [[nodiscard]] bool broken() const { return broken_; }
  [[nodiscard]] bool in_transaction() const;
  // As in 150018.
  [[nodiscard]] int server_version() const;
  [[nodiscard]] int socket() const;
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

 private:
  using ResultPtr = std::unique_ptr<pg_result, void (*)(pg_result*)>;

  void set_up(Purpose purpose);
  void send(const std::string& sql, const Parameters& parameters);
  void flush();
  [[nodiscard]] std::string decoded(const char* message) const;
  void await_input(const Patience& patience);
  ResultPtr next_result(const Patience& patience);
  Result finish(const Patience& patience);
  [[noreturn]] void refuse(const pg_result* result);
  [[noreturn]] void give_up(const std::string& reason);

  Endpoint endpoint_;
  Handle connection_;
  const Charset* charset_ = nullptr;
  MoneyFormat money_;
  std::unique_ptr<char, void (*)(void*)> copy_data_;
  bool log_is_remote_ = false;
  bool copy_is_binary_ = false;
  bool broken_ = false;
};

// The two that a source's session starts with. Either may be null.
struct ConnectionPair {
  std::unique_ptr<Connection> queries;
  std::unique_ptr<Connection> replication;
};

// Rolls back unless it is committed.
class Transaction {
 public:
  Transaction(Connection& connection, const std::string& begin) : connection_(connection) {
    connection_.query(begin);
  }
  // For one that the next statement begins.
  explicit Transaction(Connection& connection) : connection_(connection) {}
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  void commit() { connection_.query("COMMIT"); }

 private:
  Connection& connection_;
};

}  // namespace walferry::postgres
