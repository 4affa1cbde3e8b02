#pragma once

#include <chrono>
#include <stop_token>
#include <string>

namespace walferry::postgres {

struct Endpoint {
  std::string url;  // Holds secrets.
  // How long the server may stay silent, and a statement or `password_command` may run.
  std::chrono::milliseconds timeout{60'000};
  // Ends every wait with a kTransient error.
  std::stop_token abort;
  // Whether a SQL_ASCII database's keys and names must become valid UTF-8.
  bool utf8_keys = false;
  // Unless empty, it prints the password for each connection. May hold secrets.
  std::string password_command;
  // False for a source that is only loaded. Its server is never asked about its log, as Aurora
  // refuses that on a reader or without wal_level = logical. See catalog/server.h.
  bool uses_log = true;
};

}  // namespace walferry::postgres
