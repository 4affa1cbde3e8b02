#pragma once

#include <optional>
#include <string>

#include "config/url.h"
#include "observe/api_json.h"

namespace walferry::observe {

// Talks to the listener of a running walferry.
class Client {
 public:
  // `listen` is the address that the listener was given.
  explicit Client(const std::string& listen);

  [[nodiscard]] std::string address() const { return address_.text(); }
  // The JSON of /api/status; none if nothing listens there. Throws if something else does.
  [[nodiscard]] std::optional<std::string> status() const;
  // `action` is pause, resume or resync. Throws with the listener's reason.
  void post(const std::string& action, const Subject& subject, const std::string& token) const;
  [[nodiscard]] Flushed flush(const std::string& source, const TableName& table, Lsn position,
                              const std::string& token) const;

 private:
  HostPort address_;
};

}  // namespace walferry::observe
