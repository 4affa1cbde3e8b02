#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "clickhouse/client/errors.h"
#include "clickhouse/client/settings.h"
#include "clickhouse/encoding/types.h"
#include "config/config.h"
#include "config/url.h"
#include "http/client.h"

namespace walferry::clickhouse {

using Row = std::vector<std::string>;
// A release, as its year and month.
using Release = std::pair<int, int>;
// Takes an answer piece by piece.
using Sink = std::function<void(std::string_view)>;

// For max_query_size, in a statement that grows with the number of tables or members.
constexpr const char* kLongestStatement = "67108864";
constexpr std::string_view kTimeSetting = "enable_time_time64_type";
// An expression that tells a server from the others.
constexpr std::string_view kServerName = "hostName() || ':' || toString(tcpPort())";

class TextBody final : public Body {
 public:
  explicit TextBody(std::string_view text) : text_(text) {}
  [[nodiscard]] std::string_view next() override { return std::exchange(text_, {}); }

 private:
  std::string_view text_;
};

// Runs statements on one address. Settings are fitted to the server and to the user's profile, and
// a caller's take the place of the defaults. No statement is ever sent twice. Thread-safe.
class Server {
 public:
  struct Facts {
    Features features;
    Release release;
    Profile settings;
    Profile table_settings;
    bool cloud = false;
    bool forbids_fsync = false;
  };

  Server(std::string_view url, const DestinationConfig& config);

  // scheme://host:port, which is safe to print.
  [[nodiscard]] const std::string& address() const { return address_; }
  // Asks the server now, and throws kConfig if it is too old.
  void probe();
  // As of the first probe that succeeded.
  [[nodiscard]] const Facts& facts();
  // How long the server may wait for others. It is well below the timeout, so that the server says
  // what it was waiting for, and no abandoned statements pile up there.
  [[nodiscard]] std::chrono::seconds patience() const { return patience_; }
  // Whether new connections to the address reach different servers, in a few tries.
  [[nodiscard]] bool is_several();

  // Every column of the result must be a String.
  [[nodiscard]] std::vector<Row> select(std::string_view query, Settings settings = {});
  [[nodiscard]] bool finds(std::string_view query) { return !select(query).empty(); }
  // For a statement that answers 0 or 1, as EXISTS does. Those cost a third of a SELECT.
  [[nodiscard]] bool affirms(std::string_view statement);
  // For a result of any size, in the format that the query names. Gives its last bytes, which go
  // to `fail_incomplete` unless it has ended where a result can.
  [[nodiscard]] std::string stream(std::string_view query, const Sink& sink,
                                   Settings settings = {});
  [[noreturn]] void fail_incomplete(std::string_view end) const;
  void execute(std::string_view statement, Settings settings = {});
  // `body` starts with its statement. On return the rows are in the table, not in some queue.
  void insert(Body& body, Settings settings);
  // Likewise for INSERT ... SELECT, which is given as long as it makes progress.
  void insert_select(std::string_view statement, Settings settings = {});

 private:
  // What a request's body is.
  struct Sent {
    bool compressed = false;
    std::string_view ddl;
    bool last_on_connection = false;
  };

  // Returns only if ClickHouse itself reported success. `sink` may be empty. Gives the answer's
  // end.
  std::string post(const std::string& parameters, Body& body, const Sink& sink, Sent sent);
  void add_read_settings(Settings& settings);
  void add_insert_settings(Settings& settings);
  [[nodiscard]] std::string parameters(const Settings& settings);
  [[nodiscard]] std::string ask(std::string_view query, const std::string& parameters,
                                bool last_on_connection = false);
  [[nodiscard]] std::vector<Row> fetch(std::string_view query, const std::string& parameters);

  HttpUrl url_;
  std::string address_;
  HttpClient http_;
  bool compress_;
  std::string heartbeat_ms_;
  std::chrono::seconds patience_;
  std::mutex mutex_;
  std::optional<Facts> facts_;
};

}  // namespace walferry::clickhouse
