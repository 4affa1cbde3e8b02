#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace walferry::bigquery {

struct HttpRequest {
  std::string method;
  std::string url;
  std::vector<std::string> headers;  // Whole lines.
  std::string body;
  // For a server on the same machine: no proxy, and little patience.
  bool local = false;
};

struct HttpReply {
  long status = 0;  // 0 if no reply came; the body then says why.
  std::string body;

  [[nodiscard]] bool ok() const { return status >= 200 && status < 300; }
  // Whether the status alone says that the same request may yet succeed.
  [[nodiscard]] bool transient() const {
    return status == 0 || status == 408 || status == 429 || status >= 500;
  }
};

// Keeps connections open between requests, and follows no redirect. Thread-safe.
class HttpClient {
 public:
  explicit HttpClient(std::chrono::milliseconds timeout);

  [[nodiscard]] HttpReply send(const HttpRequest& request);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  [[nodiscard]] Handle take_handle();

  std::chrono::milliseconds timeout_;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

[[nodiscard]] std::string url_encode(std::string_view text);

}  // namespace walferry::bigquery
