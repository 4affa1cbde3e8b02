#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "config/url.h"
#include "observe/wait_json.h"
#include "status/status.h"

// The listener's API: the documents that pass through it, and its client.
namespace walferry::observe {

// `running` is false for a status that was read from the servers, with no walferry at work.
[[nodiscard]] std::string status_to_json(const PipelineStatus& status, bool running = true);
// The name, and as much as `status_text` shows. Throws kTransient.
[[nodiscard]] PipelineStatus status_from_json(std::string_view text);

constexpr std::size_t kMaxBodyBytes = 4096;

// What a pause, a resume or a resync is for.
struct Subject {
  std::string source;
  std::optional<TableName> table;
};

[[nodiscard]] std::string subject_to_json(const Subject& subject);
// Throws kConfig.
[[nodiscard]] Subject subject_from_json(std::string_view text);

// A source, and the request to take back. Throws kConfig.
[[nodiscard]] std::pair<std::string, Order> cancellation_from_json(std::string_view text);

struct WrongToken : Error {
  using Error::Error;
};

// Talks to the listener of a running walferry.
class Client {
 public:
  // `listen` is the address that the listener was given. `token` is called only where it may be
  // needed.
  Client(const std::string& listen, std::function<std::string()> token,
         std::chrono::milliseconds timeout = std::chrono::seconds(30));

  [[nodiscard]] std::string address() const { return address_.text(); }
  // The JSON of /api/status; none if nothing listens there. Throws if something else does.
  [[nodiscard]] std::optional<std::string> status() const;
  // `action` is pause, resume, resync or retype. Throws with the listener's reason.
  void post(const std::string& action, const Subject& subject) const;
  void cancel(const std::string& source, const Order& order) const;
  [[nodiscard]] WaitProgress wait(WaitRequest request) const;
  [[nodiscard]] Flushed flush(const std::string& source, const TableName& table,
                              Lsn position) const;

 private:
  // With a body, it is a POST. None if nothing listens there.
  [[nodiscard]] std::optional<std::string> ask(const std::string& action,
                                               const std::string& body) const;
  [[nodiscard]] std::string send(const std::string& action, const std::string& body) const;

  HostPort address_;
  std::function<std::string()> token_;
  std::chrono::milliseconds timeout_;
};

}  // namespace walferry::observe
