#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "clickhouse/client/http.h"
#include "clickhouse/encoding/types.h"
#include "config/config.h"

namespace walferry::clickhouse {

using Row = std::vector<std::string>;
using Settings = std::vector<std::pair<std::string_view, std::string>>;

constexpr std::string_view kTimeSetting = "enable_time_time64_type";

// Runs statements on one server. Settings that the server is too old to know are left out.
// Thread-safe.
class Server {
 public:
  struct Facts {
    Features features;
    std::set<std::string, std::less<>> settings;
    std::set<std::string, std::less<>> table_settings;
    bool forbids_fsync = false;
  };

  Server(Endpoint endpoint, const DestinationConfig& config);

  [[nodiscard]] const std::string& address() const { return http_.endpoint().address; }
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

 private:
  [[nodiscard]] std::string parameters(const Settings& settings);
  [[nodiscard]] std::string ask(std::string_view query, const std::string& parameters);
  [[nodiscard]] std::vector<Row> fetch(std::string_view query, const std::string& parameters);

  HttpClient http_;
  bool compress_;
  std::string heartbeat_ms_;
  std::mutex mutex_;
  std::optional<Facts> facts_;
};

}  // namespace walferry::clickhouse
