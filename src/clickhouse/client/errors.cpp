#include "clickhouse/client/errors.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace walferry::clickhouse {
namespace {

// The server is well, and refuses the statement or its rows for what they are, or for what the
// table is. Any other code is taken to pass, as those of replication, storage and start-up do, and
// each release brings more of them.
constexpr std::array kRefusalCodes = {
    // Syntax, names and functions.
    1, 2, 34, 35, 37, 42, 46, 56, 59, 60, 62, 63, 78, 81, 115, 119, 125, 174, 179, 181, 182, 184,
    206, 207, 215, 258, 288, 336, 352, 403, 446, 471, 620, 703, 721,
    // Columns, types and the table's definition.
    7, 8, 20, 50, 90, 122, 127, 169, 170, 282, 370, 377, 378, 419, 420, 432, 433, 455, 478, 479,
    549, 582, 630, 708, 712, 727, 728, 774,
    // Values, and what the user's constraints, defaults and materialized views make of them.
    6, 11, 12, 25, 26, 27, 38, 41, 69, 72, 117, 128, 130, 131, 135, 153, 190, 248, 321, 349, 376,
    395, 407, 427, 441, 467, 469, 563, 632, 675, 676, 691,
    // Limits on one statement.
    158, 161, 162, 165, 166, 167, 168, 191, 229, 277, 290, 306, 307, 359, 396, 565, 584,
    // LOGICAL_ERROR: a fault in the server, which the same statement meets again.
    49};

// Refusals too. An ALTER gets these for what it says, or for what the table's definition has, and
// again for as long as both stay the same.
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
  // It applies only to an error whose text has these.
  std::string_view words = {};
};

constexpr std::string_view kWithoutKeeper =
    "a cluster needs ClickHouse Keeper and <distributed_ddl> in its configuration; or else list "
    "every server in destination.cluster_urls, and give its shards internal_replication = false";
constexpr std::string_view kOverLimit = "drop some that are unused, or have that limit raised";

// The first that applies counts.
constexpr std::array kAdvice = {
    Advice{36, Fault::kTransient, "", "is not finished yet"},
    Advice{62, Fault::kRejected, "raise the limit on max_query_size in the user's profile",
           "Max query size exceeded"},
    // A Replicated database says this while it is being made.
    Advice{81, Fault::kTransient, "", "is currently dropped or renamed"},
    Advice{139, Fault::kConfig, "give each server the macros {shard} and {replica}", "No macro"},
    Advice{139, Fault::kConfig, kWithoutKeeper},
    Advice{164, Fault::kTransient, "", "Replica is not active"},
    Advice{164, Fault::kConfig, "use a ClickHouse user whose profile has readonly = 0"},
    Advice{225, Fault::kConfig, kWithoutKeeper, "without ZooKeeper"},
    Advice{452, Fault::kConfig, "lift that constraint from the ClickHouse user's profile"},
    // Grants go by table, so the other tables can go on.
    Advice{497, Fault::kRejected, "grant the ClickHouse user what docs/clickhouse.md lists"},
    Advice{516, Fault::kConfig,
           "the servers cannot log in to each other; give the cluster a <secret>, or the "
           "Replicated database a collection_name",
           "Received from"},
    Advice{701, Fault::kConfig, "set destination.cluster to a name in system.clusters"},
    Advice{724, Fault::kRejected, kOverLimit},
    Advice{725, Fault::kRejected, kOverLimit},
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
  if (status == 413 || status == 414) {
    return {Fault::kConfig,
            fmt::format("a proxy in front of ClickHouse at {} refused a request as too large (HTTP "
                        "status {}); lift its limit, which in nginx is {}",
                        address, status,
                        status == 413 ? "client_max_body_size" : "large_client_header_buffers"),
            0};
  }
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
  const std::string message = fmt::format("ClickHouse at {}: {}", address, text);
  // ALL_CONNECTION_TRIES_FAILED is also how a shard that answers, but lacks the table, is reported.
  if (code == 279 && refusal.body.find("There is no table") != std::string_view::npos) {
    return {Fault::kRejected, message, kUnknownTable};
  }
  const auto* advice = std::ranges::find_if(kAdvice, [&](const Advice& one) {
    return one.code == code && refusal.body.find(one.words) != std::string_view::npos;
  });
  if (advice != kAdvice.end()) {
    return {advice->fault,
            advice->fix.empty() ? message : fmt::format("{}; {}", message, advice->fix), code};
  }
  if (std::ranges::count(kLoginCodes, code) != 0) return refused_login(address, code);
  const bool ends_alter = std::ranges::count(kFinalAlterCodes, code) != 0;
  const bool refused = ends_alter || std::ranges::count(kRefusalCodes, code) != 0;
  const Error error(refused ? Fault::kRejected : Fault::kTransient, message);
  const bool for_good = ends_alter && refusal.statement.starts_with("ALTER TABLE");
  return {for_good ? error.as_final() : error, code};
}

}  // namespace walferry::clickhouse
