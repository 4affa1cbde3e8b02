#pragma once

#include <memory>
#include <string>

#include "observe/control.h"

namespace walferry::observe {

// Serves the page, the metrics, the probes and the API for as long as it lives.
class Listener {
 public:
  // Port 0 takes a free one. Throws kConfig if it cannot have the address.
  Listener(const std::string& address, std::string token, Control& control);
  ~Listener();

  // With the port that it got.
  [[nodiscard]] std::string address() const;

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace walferry::observe
