#include "clickhouse/client/errors.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace walferry::clickhouse {
namespace {

constexpr std::array kTransientCodes = {
    3,     // UNEXPECTED_END_OF_FILE: the request was cut short.
    32,    // ATTEMPT_TO_READ_AFTER_EOF
    33,    // CANNOT_READ_ALL_DATA
    74,    // CANNOT_READ_FROM_FILE_DESCRIPTOR
    75,    // CANNOT_WRITE_TO_FILE_DESCRIPTOR
    76,    // CANNOT_OPEN_FILE
    77,    // CANNOT_CLOSE_FILE
    95,    // CANNOT_READ_FROM_SOCKET
    96,    // CANNOT_WRITE_TO_SOCKET
    159,   // TIMEOUT_EXCEEDED
    173,   // CANNOT_ALLOCATE_MEMORY
    198,   // DNS_ERROR
    201,   // QUOTA_EXCEEDED
    202,   // TOO_MANY_SIMULTANEOUS_QUERIES
    203,   // NO_FREE_CONNECTION
    204,   // CANNOT_FSYNC
    209,   // SOCKET_TIMEOUT
    210,   // NETWORK_ERROR
    225,   // NO_ZOOKEEPER
    236,   // ABORTED
    241,   // MEMORY_LIMIT_EXCEEDED
    242,   // TABLE_IS_READ_ONLY
    243,   // NOT_ENOUGH_SPACE
    244,   // UNEXPECTED_ZOOKEEPER_ERROR
    252,   // TOO_MANY_PARTS
    279,   // ALL_CONNECTION_TRIES_FAILED
    285,   // TOO_FEW_LIVE_REPLICAS
    286,   // UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE
    289,   // REPLICA_IS_NOT_IN_QUORUM
    319,   // UNKNOWN_STATUS_OF_INSERT
    341,   // UNFINISHED
    369,   // ALL_REPLICAS_ARE_STALE
    394,   // QUERY_WAS_CANCELLED
    425,   // SYSTEM_ERROR
    439,   // CANNOT_SCHEDULE_TASK
    473,   // DEADLOCK_AVOIDED
    499,   // S3_ERROR
    517,   // CANNOT_ASSIGN_ALTER
    519,   // NO_REMOTE_SHARD_AVAILABLE
    529,   // NOT_A_LEADER
    692,   // TOO_MANY_MUTATIONS
    696,   // ASYNC_LOAD_CANCELED
    735,   // QUERY_WAS_CANCELLED_BY_CLIENT
    745,   // SERVER_OVERLOADED
    999,   // KEEPER_EXCEPTION
    1000,  // POCO_EXCEPTION
    1001,  // STD_EXCEPTION: file system errors arrive as this.
};

// An ALTER gets these for what it says, or for what the table's definition has. They come again for
// as long as both stay the same.
constexpr std::array kFinalAlterCodes = {
    10,   // NOT_FOUND_COLUMN_IN_BLOCK
    15,   // DUPLICATE_COLUMN
    16,   // NO_SUCH_COLUMN_IN_TABLE
    36,   // BAD_ARGUMENTS
    43,   // ILLEGAL_TYPE_OF_ARGUMENT
    44,   // ILLEGAL_COLUMN
    47,   // UNKNOWN_IDENTIFIER
    48,   // NOT_IMPLEMENTED
    53,   // TYPE_MISMATCH
    70,   // CANNOT_CONVERT_TYPE
    80,   // INCORRECT_QUERY
    344,  // SUPPORT_IS_DISABLED
    386,  // NO_COMMON_TYPE
    431,  // ILLEGAL_SYNTAX_FOR_CODEC_TYPE
    450,  // BAD_TTL_EXPRESSION
    472,  // READONLY_SETTING
    524,  // ALTER_OF_COLUMN_IS_FORBIDDEN
    583,  // ILLEGAL_PROJECTION
};

// UNKNOWN_USER, WRONG_PASSWORD, REQUIRED_PASSWORD, IP_ADDRESS_NOT_ALLOWED, AUTHENTICATION_FAILED
constexpr std::array kLoginCodes = {192, 193, 194, 195, 516};

struct Advice {
  int code;
  Fault fault;
  std::string_view fix;
};

constexpr std::array kAdvice = {
    Advice{139, Fault::kConfig,
           "without ClickHouse Keeper, list every server in destination.cluster_urls and set "
           "destination.replicated = false"},
    Advice{164, Fault::kConfig, "use a ClickHouse user whose profile has readonly = 0"},
    Advice{452, Fault::kConfig, "lift that constraint from the ClickHouse user's profile"},
    // Grants go by table, so the other tables can go on.
    Advice{497, Fault::kRejected, "grant the ClickHouse user what docs/clickhouse.md lists"},
    Advice{701, Fault::kConfig, "set destination.cluster to a name in system.clusters"},
};

constexpr std::string_view kCodePrefix = "Code: ";

// The exception on one line, short enough for a log.
std::string summary(std::string_view body) {
  constexpr std::size_t kLongest = 700;
  if (const std::size_t marker = body.find("__exception__"); marker != std::string_view::npos) {
    body.remove_prefix(marker);
  }
  if (const std::size_t start = body.find(kCodePrefix); start != std::string_view::npos) {
    body.remove_prefix(start);
  }
  body = body.substr(0, std::min(body.find_last_not_of("\r\n") + 1, body.find(" (version ")));
  std::string text(body.substr(0, kLongest));
  std::ranges::replace_if(text, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  return body.size() > kLongest ? text + "..." : text;
}

int code_in(std::string_view text) {
  int code = 0;
  if (text.starts_with(kCodePrefix)) {
    std::from_chars(text.data() + kCodePrefix.size(), text.data() + text.size(), code);
  }
  return code;
}

ServerError refused_login(std::string_view address, int code) {
  return {Fault::kConfig,
          fmt::format("ClickHouse at {} refused the login: the user or password is wrong; put the "
                      "right ones in the destination URL, as in USER:PASSWORD@HOST",
                      address),
          code};
}

// For an answer that did not come from ClickHouse's query handler.
ServerError classify_status(const Refusal& refusal, std::string_view address) {
  const long status = refusal.status;
  if (refusal.body.find("is for clickhouse-client") != std::string_view::npos) {
    return {Fault::kConfig,
            fmt::format("{} is ClickHouse's native port; put its HTTP port in the destination URL "
                        "(usually 8123, or 8443 for HTTPS)",
                        address),
            0};
  }
  if (status == 401 || status == 403) return refused_login(address, 0);
  if (status >= 500 || status == 408 || status == 429) {
    return {Fault::kTransient,
            fmt::format("ClickHouse at {} is unavailable: HTTP status {}", address, status), 0};
  }
  return {Fault::kConfig,
          fmt::format("{} does not answer as ClickHouse does (HTTP status {}); the destination URL "
                      "must name ClickHouse's HTTP port, with no database after it",
                      address, status),
          0};
}

}  // namespace

bool holds_exception(std::string_view body) {
  const std::string text = summary(body);
  return code_in(text) != 0 && text.find("Exception") != std::string::npos;
}

ServerError classify(const Refusal& refusal, std::string_view address) {
  const std::string text = summary(refusal.body);
  const int code = refusal.code != 0 ? refusal.code : code_in(text);
  if (code == 0) return classify_status(refusal, address);
  if (std::ranges::count(kLoginCodes, code) != 0) return refused_login(address, code);

  const std::string message = fmt::format("ClickHouse at {}: {}", address, text);
  // ALL_CONNECTION_TRIES_FAILED is also how a shard that answers, but lacks the table, is reported.
  if (code == 279 && refusal.body.find("There is no table") != std::string_view::npos) {
    return {Fault::kRejected, message, kUnknownTable};
  }
  const auto* advice = std::ranges::find(kAdvice, code, &Advice::code);
  if (advice != kAdvice.end()) {
    return {advice->fault, fmt::format("{}; {}", message, advice->fix), code};
  }
  // BAD_ARGUMENTS is also how an ALTER is told to wait for a mutation.
  const bool transient = std::ranges::count(kTransientCodes, code) != 0 ||
                         (code == 36 && text.find("is not finished yet") != std::string::npos);
  const Error error(transient ? Fault::kTransient : Fault::kRejected, message);
  const bool for_good = !transient && refusal.statement.starts_with("ALTER TABLE") &&
                        std::ranges::count(kFinalAlterCodes, code) != 0;
  return {for_good ? error.as_final() : error, code};
}

}  // namespace walferry::clickhouse
