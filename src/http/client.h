#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/guarded.h"

namespace walferry {

// A request's content, made piece by piece as it is sent.
class Body {
 public:
  virtual ~Body() = default;
  // Empty at the end. A piece lasts until the next call.
  [[nodiscard]] virtual std::string_view next() = 0;
};

struct HttpRequest {
  std::string method;
  std::string url;
  std::vector<std::string> headers;  // Whole lines.
  std::string body;
  bool direct = false;              // Past any proxy that the environment names.
  bool last_on_connection = false;  // The next request gets a new connection.
  // If unset, it is the client's timeout.
  std::optional<std::chrono::milliseconds> connect_timeout;
  // For basic authentication, unless the user is empty.
  std::string user;
  std::string password;
};

struct HttpReply {
  enum class Failure : std::uint8_t {
    kNone,
    kUnreachable,  // No connection could be made.
    kTimeout,      // There was one, but no byte moved for the whole timeout.
    kUnanswered,   // The server closed it before it answered a stream.
    kNotHttp,
    kNotTls,
    kUntrusted,  // The server's certificate, or the file of authorities, is at fault.
    kOther,
  };

  long status = 0;                             // 0 if none came.
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string body;
  // Why the reply is missing or incomplete. `error` says so in words, without the URL.
  Failure failure = Failure::kNone;
  std::string error;

  [[nodiscard]] bool complete() const { return failure == Failure::kNone; }
  [[nodiscard]] bool ok() const { return complete() && status >= 200 && status < 300; }
  // Whether the same request may yet succeed, whatever the body says.
  [[nodiscard]] bool transient() const {
    return !complete() || status == 408 || status == 429 || status >= 500;
  }
};

// Keeps connections open between requests, and follows no redirect. Thread-safe.
class HttpClient {
 public:
  // Gets the status and the headers, and the next piece of the body.
  using Receiver = std::function<void(const HttpReply&, std::string_view)>;

  // `timeout` is how long no byte may move. With no `ca_file`, the system's authorities count.
  explicit HttpClient(std::chrono::milliseconds timeout, std::string ca_file = {});

  // Holds the whole reply in memory. If a kept connection turns out to be closed, the request is
  // sent again on a new one.
  [[nodiscard]] HttpReply send(const HttpRequest& request);
  // Holds neither body in memory, and never sends the request twice: only the caller knows what
  // may be repeated. Passes on what `body` or `receive` throws.
  [[nodiscard]] HttpReply stream(const HttpRequest& request, Body& body, const Receiver& receive);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;
  class Transfer;

  std::chrono::milliseconds timeout_;
  std::string ca_file_;
  Guarded<std::vector<Handle>> idle_;
};

}  // namespace walferry
