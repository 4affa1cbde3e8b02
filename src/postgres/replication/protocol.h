#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "postgres/client/connection.h"

// The streaming replication protocol, which carries pgoutput's messages.
namespace walferry::postgres {

struct StreamMessage {
  // A change's own LSN; for a keepalive, the position below which every commit has been sent.
  Lsn lsn = 0;
  std::string_view change;  // Empty for a keepalive.
  bool reply_requested = false;
};

// Starts with the commits from `from` on, or from the slot's confirmed position if that is later.
// With `open_transactions` a large one is sent before its end; otherwise the server keeps it on
// disk.
void start_stream(Connection& replication, const std::string& slot, const std::string& publication,
                  Lsn from, bool open_transactions);
// Does not wait. The message is valid until the next call.
[[nodiscard]] std::optional<StreamMessage> read_stream(Connection& replication);
// The slot moves to `flushed`, unless that is 0.
void send_feedback(Connection& replication, Lsn received, Lsn flushed, bool request_reply);

}  // namespace walferry::postgres
