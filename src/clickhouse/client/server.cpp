#include "clickhouse/client/server.h"

#include <zstd.h>

#include <algorithm>
#include <new>

#include "base/error.h"
#include "base/lease_check.h"
#include "clickhouse/client/errors.h"
#include "clickhouse/encoding/binary.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

constexpr int kOldestMajor = 24;
constexpr int kOldestMinor = 3;

constexpr std::string_view kProbe = R"(
SELECT 'last year', '', toString(toYear(fromUnixTimestamp64Micro(253402300799000000, 'UTC'))),
  '', '', ''
UNION ALL SELECT 'setting', name, value, toString(readonly), ifNull(min, ''), ifNull(max, '')
  FROM system.settings
UNION ALL SELECT 'table setting', name, value, toString(readonly), ifNull(min, ''), ifNull(max, '')
  FROM system.merge_tree_settings)";

// `plain` as one zstd frame.
class ZstdBody final : public Body {
 public:
  explicit ZstdBody(Body& plain) : plain_(&plain), out_(ZSTD_CStreamOutSize(), '\0') {
    if (!context_) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, 1);
  }

  std::string_view next() override {
    ZSTD_outBuffer out{out_.data(), out_.size(), 0};
    while (out.pos == 0 && !finished_) {
      if (in_.pos == in_.size && !drained_) {
        const std::string_view piece = plain_->next();
        in_ = {piece.data(), piece.size(), 0};
        drained_ = piece.empty();
      }
      const std::size_t left =
          ZSTD_compressStream2(context_.get(), &out, &in_, drained_ ? ZSTD_e_end : ZSTD_e_continue);
      if (ZSTD_isError(left) != 0) {
        fail(Fault::kTransient, "cannot compress an insert: {}", ZSTD_getErrorName(left));
      }
      finished_ = drained_ && left == 0;
    }
    return {out_.data(), out.pos};
  }

 private:
  Body* plain_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  ZSTD_inBuffer in_{};
  std::string out_;
  bool drained_ = false;
  bool finished_ = false;
};

Release require_recent(std::string_view version, const std::string& address) {
  const std::size_t dot = version.find('.');
  const std::string_view rest = version.substr(dot + 1);
  const std::pair found(values::parse_number<int>(version.substr(0, dot)).value_or(0),
                        values::parse_number<int>(rest.substr(0, rest.find('.'))).value_or(0));
  if (found < std::pair(kOldestMajor, kOldestMinor)) {
    fail(Fault::kConfig, "ClickHouse at {} is version {}; upgrade it to {}.{} or later", address,
         version, kOldestMajor, kOldestMinor);
  }
  return found;
}

std::optional<std::vector<Row>> parse_rows(std::string_view in) {
  const auto width = take_length(in);
  if (!width || *width == 0 || *width > in.size()) return std::nullopt;
  std::vector<Row> rows;
  while (!in.empty()) {
    for (std::string& cell : rows.emplace_back(*width)) {
      const auto text = take_string(in);
      if (!text) return std::nullopt;
      cell = *text;
    }
  }
  rows.erase(rows.begin());  // The columns' names.
  return rows;
}

int exception_code(const HttpReply& reply) {
  const auto found = reply.headers.find("x-clickhouse-exception-code");
  return found == reply.headers.end() ? 0 : values::parse_number<int>(found->second).value_or(0);
}

// Some other server's 200 must not count as a stored insert.
bool is_accepted(const HttpReply& reply) {
  return reply.status == 200 && exception_code(reply) == 0 &&
         (reply.headers.contains("x-clickhouse-summary") ||
          reply.headers.contains("x-clickhouse-query-id"));
}

[[noreturn]] void fail_transport(const HttpReply& reply, const std::string& address) {
  switch (reply.failure) {
    case HttpReply::Failure::kTimeout:
      fail(Fault::kTransient, "ClickHouse at {} timed out: {}", address, reply.error);
    case HttpReply::Failure::kUnanswered:
      fail(Fault::kTransient, "ClickHouse at {} closed the connection without an answer", address);
    case HttpReply::Failure::kNotTls:
      fail(Fault::kConfig,
           "no TLS connection to ClickHouse at {}: {}; this port does not speak TLS, so write "
           "http:// or name the HTTPS port",
           address, reply.error);
    case HttpReply::Failure::kUntrusted:
      fail(Fault::kConfig,
           "no TLS connection to ClickHouse at {}: {}; use the host name in the server's "
           "certificate, and set destination.ca_file to the PEM file of the authority that signed "
           "it",
           address, reply.error);
    case HttpReply::Failure::kNotHttp: throw classify({}, address);
    default: fail(Fault::kTransient, "cannot reach ClickHouse at {}: {}", address, reply.error);
  }
}

}  // namespace

Server::Server(std::string_view url, const DestinationConfig& config)
    : url_(clickhouse_url(url)),
      address_(url_.origin()),
      http_(config.timeout, config.clickhouse.ca_file),
      compress_(config.clickhouse.compress.value_or(!url_.server.is_loopback())),
      heartbeat_ms_(std::to_string(config.timeout.count() / 3)),
      patience_(std::max<std::int64_t>(config.timeout.count() / 3000, 1)) {}

void Server::probe() {
  // Old servers fail on the probe itself, so the version is asked first.
  const Release release = require_recent(fetch("SELECT version()", "").at(0).at(0), address());
  Facts facts{.release = release};
  for (Row& row : fetch(kProbe, "")) {
    if (row.at(0) == "last year") {
      facts.features.wide_timestamps = row.at(2) == "9999";
      continue;
    }
    Profile& profile = row.at(0) == "setting" ? facts.settings : facts.table_settings;
    profile.add(std::move(row.at(1)), {row.at(2), row.at(3) != "0", row.at(4), row.at(5)});
  }
  facts.cloud = facts.settings.value("cloud_mode") == "1";
  // Cloud's data is in object storage, where there is nothing to sync.
  facts.forbids_fsync = !facts.cloud && !(facts.table_settings.allows("fsync_after_insert", "1") &&
                                          facts.table_settings.allows("fsync_part_directory", "1"));
  facts.features.time_type = facts.settings.value(kTimeSetting) == "1";
  facts.features.json_type = facts.release >= Release{25, 3};
  facts.features.filters_converted = facts.release >= Release{25, 8};
  facts.features.subcolumn_names = facts.release >= Release{26, 3};
  facts.features.guards_aliases = facts.release >= Release{26, 3};
  facts.features.wide_dates = facts.features.wide_timestamps;
  const std::scoped_lock lock(mutex_);
  if (!facts_) facts_ = std::move(facts);
}

const Server::Facts& Server::facts() {
  while (true) {
    if (const std::scoped_lock lock(mutex_); facts_) return *facts_;
    probe();
  }
}

bool Server::is_several() {
  constexpr int kTries = 8;
  const auto name = [&] { return ask(fmt::format("SELECT {}", kServerName), "", true); };
  const std::string first = name();
  for (int tried = 1; tried < kTries; ++tried) {
    if (name() != first) return true;
  }
  return false;
}

// A profile's limits must fail a read, never cut it short; and no part of it may be stale.
void Server::add_read_settings(Settings& settings) {
  settings.insert(settings.end(), {{"read_overflow_mode", "throw"},
                                   {"result_overflow_mode", "throw"},
                                   {"timeout_overflow_mode", "throw"},
                                   {"skip_unavailable_shards", "0"},
                                   {"use_query_cache", "0"}});
  // 25.8 remembers where a condition met no row, also for a read that takes in the masked ones.
  settings.emplace_back("use_query_condition_cache", "0");
  // Only on Cloud is this enough. Other replicas must catch up first: see Cluster::await_rows.
  if (facts().cloud || facts().settings.allows("select_sequential_consistency", "1")) {
    settings.emplace_back("select_sequential_consistency", "1");
  }
  // Progress headers keep a long query from looking like a silent connection.
  settings.emplace_back("send_progress_in_http_headers", "1");
  settings.emplace_back("http_headers_progress_interval_ms", heartbeat_ms_);
}

void Server::add_insert_settings(Settings& settings) {
  // A block that repeats an earlier one may follow a delete, so it must not be dropped as a copy.
  settings.insert(settings.end(), {{"async_insert", "0"},
                                   {"insert_deduplicate", "0"},
                                   {"timeout_overflow_mode", "throw"},
                                   {"deduplicate_insert", "disable"},
                                   {"input_format_skip_unknown_fields", "0"},
                                   {"input_format_null_as_default", "0"},
                                   {"max_partitions_per_insert_block", "0"}});
  if (!facts().settings.allows("async_insert", "0")) {
    settings.emplace_back("wait_for_async_insert", "1");
  }
}

std::vector<Row> Server::select(std::string_view query, Settings settings) {
  add_read_settings(settings);
  return fetch(query, parameters(settings));
}

bool Server::affirms(std::string_view statement) {
  const std::string answer = ask(statement, "default_format=RowBinary");
  if (answer.size() != 1) fail_incomplete(answer);
  return answer.front() != 0;
}

std::string Server::stream(std::string_view query, const Sink& sink, Settings settings) {
  add_read_settings(settings);
  TextBody body(query);
  return post(parameters(settings), body, sink, {});
}

// Before 24.11, an answer that fails on the way ends in the error's text and then as any other. A
// value can look like that too, so it counts only at the end of a result that is not whole.
void Server::fail_incomplete(std::string_view end) const {
  end.remove_prefix(std::min(end.rfind("Code: "), end.size()));
  if (holds_exception(end)) throw classify({.status = 200, .body = end}, address_);
  fail(Fault::kTransient, "ClickHouse at {} sent an incomplete answer", address_);
}

void Server::execute(std::string_view statement, Settings settings) {
  const std::string wait = std::to_string(patience_.count());
  // A replica that is down carries the statement out when it is back.
  settings.insert(settings.end(), {{"max_query_size", kLongestStatement},
                                   {"max_ast_elements", "10000000"},
                                   {"distributed_ddl_output_mode", "throw_only_active"},
                                   {"distributed_ddl_task_timeout", wait},
                                   {"database_replicated_initial_query_timeout_sec", wait},
                                   {"replication_wait_for_inactive_replica_timeout", wait}});
  TextBody body(statement);
  LeaseCheck::pass();
  post(parameters(settings) + "wait_end_of_query=1", body, {}, {.ddl = statement});
}

void Server::insert(Body& body, Settings settings) {
  add_insert_settings(settings);
  // One part is one thread's work, and handing its blocks between threads adds a tenth to that.
  settings.emplace_back("max_threads", "1");
  const std::string query = parameters(settings) + "wait_end_of_query=1";
  std::optional<ZstdBody> compressed;
  post(query, compress_ ? compressed.emplace(body) : body, {}, {.compressed = compress_});
}

void Server::insert_select(std::string_view statement, Settings settings) {
  add_insert_settings(settings);
  // Otherwise each shard would keep the rows that it selects, wherever their keys belong.
  settings.emplace_back("parallel_distributed_insert_select", "0");
  static_cast<void>(stream(statement, {}, std::move(settings)));
}

std::string Server::post(const std::string& parameters, Body& body, const Sink& sink, Sent sent) {
  constexpr std::size_t kKeptBytes = std::size_t{32} << 10;
  HttpRequest request{.method = "POST",
                      .url = address_ + url_.path + "?" + parameters,
                      .headers = {"Content-Type: application/octet-stream"},
                      .direct = url_.server.is_loopback(),
                      .last_on_connection = sent.last_on_connection,
                      .user = url_.user,
                      .password = url_.password};
  if (sent.compressed) request.headers.emplace_back("Content-Encoding: zstd");
  // Where an error's text would be: the start of a refusal, or the end of an accepted answer.
  std::string kept;
  const HttpReply reply =
      http_.stream(request, body, [&](const HttpReply& head, std::string_view piece) {
        if (!is_accepted(head)) {
          if (kept.size() < kKeptBytes) kept += piece;
          return;
        }
        if (kept.size() > 2 * kKeptBytes) kept.erase(0, kept.size() - kKeptBytes);
        kept += piece;
        if (sink) sink(piece);
      });
  // After a 200 header, the server reports an error by appending it and breaking the connection.
  // Where no data is expected, an appended error is enough.
  const bool failed_late = (!reply.complete() || !sink) && holds_exception(kept);
  // A 200 that broke off may have done so before the headers that mark it as ClickHouse's.
  const bool refused =
      reply.status != 0 && !is_accepted(reply) && (reply.complete() || reply.status != 200);
  if (failed_late || refused) {
    throw classify({reply.status, exception_code(reply), kept, sent.ddl}, address_);
  }
  if (!reply.complete()) fail_transport(reply, address_);
  return kept;
}

std::string Server::parameters(const Settings& settings) {
  const Facts& known = facts();
  std::string out;
  // A table keeps its Time64 columns when a profile stops allowing that type.
  if (!known.features.time_type && known.settings.allows(kTimeSetting, "1")) {
    out = fmt::format("{}=1&", kTimeSetting);
  }
  for (auto at = settings.begin(); at != settings.end(); ++at) {
    if (std::ranges::find(settings, at->first, &Settings::value_type::first) != at) continue;
    if (const auto value = known.settings.to_send(at->first, at->second)) {
      out += fmt::format("{}={}&", at->first, percent_encode(*value));
    }
  }
  return out;
}

std::string Server::ask(std::string_view query, const std::string& parameters,
                        bool last_on_connection) {
  TextBody body(query);
  std::string answer;
  post(parameters, body, [&](std::string_view piece) { answer += piece; },
       {.last_on_connection = last_on_connection});
  return answer;
}

std::vector<Row> Server::fetch(std::string_view query, const std::string& parameters) {
  const std::string answer =
      ask(query, parameters + "default_format=RowBinaryWithNames&wait_end_of_query=1");
  auto rows = parse_rows(answer);
  if (!rows) fail_incomplete(answer);
  return std::move(*rows);
}

}  // namespace walferry::clickhouse
