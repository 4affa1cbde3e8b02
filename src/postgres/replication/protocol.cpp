#include "postgres/replication/protocol.h"

#include <chrono>

#include "base/error.h"
#include "postgres/client/sql.h"
#include "postgres/client/wire.h"
#include "postgres/replication/pgoutput.h"

namespace walferry::postgres {

void start_stream(Connection& replication, const std::string& slot, const std::string& publication,
                  Lsn from, bool open_transactions) {
  replication.start_copy(
      fmt::format("START_REPLICATION SLOT {} LOGICAL {} "
                  "(proto_version '2', streaming '{}', publication_names {})",
                  quote_name(slot), format_lsn(from), open_transactions ? "on" : "off",
                  quote_literal(quote_name(publication))));
}

std::optional<StreamMessage> read_stream(Connection& replication) {
  std::string_view data;
  const Connection::Copy step = replication.read_copy(data);
  if (step == Connection::Copy::kNothingYet) return std::nullopt;
  if (step == Connection::Copy::kEnded) fail(Fault::kTransient, "PostgreSQL ended the stream");

  WireReader in(data);
  const char type = in.letter();
  StreamMessage message;
  message.lsn = in.number<Lsn>();
  if (type == 'w') {
    in.bytes(2 * sizeof(Lsn));  // The end of the log, and the time of sending.
    message.change = in.rest();
    if (message.change.empty()) WireReader::malformed();
  } else if (type == 'k') {
    in.bytes(sizeof(Lsn));  // The time of sending.
    message.reply_requested = in.letter() != 0;
  } else {
    WireReader::malformed();
  }
  return message;
}

void send_feedback(Connection& replication, Lsn received, Lsn flushed, bool request_reply) {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(
      std::chrono::system_clock::now() - Commit{}.wall_time());
  std::string message = "r";
  append_number(message, received);
  append_number(message, flushed);
  append_number(message, flushed);  // Applied.
  append_number(message, static_cast<std::uint64_t>(now.count()));
  message += request_reply ? '\1' : '\0';
  replication.write_copy(message);
}

}  // namespace walferry::postgres
