#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/client/body.h"
#include "clickhouse/client/endpoint.h"

namespace walferry::clickhouse {

// Takes an answer piece by piece.
using Sink = std::function<void(std::string_view)>;

// Requests to one server, over connections that are kept alive. Thread-safe.
class HttpClient {
 public:
  struct Options {
    std::chrono::milliseconds timeout{};  // How long no byte may move.
    std::string ca_file;
  };

  struct Request {
    std::string parameters;  // The query string.
    Body* body = nullptr;
    bool compress = false;
    Sink sink;  // May be empty.
  };

  HttpClient(Endpoint endpoint, Options options);

  // Returns only if ClickHouse itself reported success. Never sends a request twice: the caller
  // knows what may be repeated. Passes on what the body or the sink throws.
  void post(const Request& request);

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  [[nodiscard]] Handle borrow();

  Endpoint endpoint_;
  Options options_;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

}  // namespace walferry::clickhouse
