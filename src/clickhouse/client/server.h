#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "clickhouse/encoding/types.h"
#include "config/config.h"
#include "config/url.h"
#include "http/client.h"

namespace walferry::clickhouse {

using Row = std::vector<std::string>;
using Settings = std::vector<std::pair<std::string_view, std::string>>;
// Takes an answer piece by piece.
using Sink = std::function<void(std::string_view)>;

// For max_query_size, in a statement that grows with the number of tables or members.
constexpr const char* kLongestStatement = "67108864";
constexpr std::string_view kTimeSetting = "enable_time_time64_type";

class TextBody final : public Body {
 public:
  explicit TextBody(std::string_view text) : text_(text) {}
  [[nodiscard]] std::string_view next() override { return std::exchange(text_, {}); }

 private:
  std::string_view text_;
};

// Runs statements on one server. Settings that the server is too old to know are left out. No
// statement is ever sent twice. Thread-safe.
class Server {
 public:
  struct Facts {
    Features features;
    std::set<std::string, std::less<>> settings;
    std::set<std::string, std::less<>> table_settings;
    bool forbids_fsync = false;
  };

  Server(std::string_view url, const DestinationConfig& config);

  // scheme://host:port, which is safe to print.
  [[nodiscard]] const std::string& address() const { return address_; }
  // Asks the server now, and throws kConfig if it is too old.
  void probe();
  // As of the first probe that succeeded.
  [[nodiscard]] const Facts& facts();

  // Every column of the result must be a String.
  [[nodiscard]] std::vector<Row> select(std::string_view query, Settings settings = {});
  [[nodiscard]] bool finds(std::string_view query) { return !select(query).empty(); }
  // For a statement that answers 0 or 1, as EXISTS does. Those cost a third of a SELECT.
  [[nodiscard]] bool affirms(std::string_view statement);
  // For a result of any size, in the format that the query names.
  void stream(std::string_view query, const Sink& sink, Settings settings = {});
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
  };

  // Returns only if ClickHouse itself reported success. `sink` may be empty.
  void post(const std::string& parameters, Body& body, const Sink& sink, Sent sent);
  [[nodiscard]] std::string parameters(const Settings& settings);
  [[nodiscard]] std::string ask(std::string_view query, const std::string& parameters);
  [[nodiscard]] std::vector<Row> fetch(std::string_view query, const std::string& parameters);

  HttpUrl url_;
  std::string address_;
  HttpClient http_;
  bool compress_;
  std::string heartbeat_ms_;
  std::mutex mutex_;
  std::optional<Facts> facts_;
};

}  // namespace walferry::clickhouse
