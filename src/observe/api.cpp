#include "observe/api.h"

#include <algorithm>

#include "base/error.h"
#include "config/words.h"
#include "http/client.h"
#include "observe/health.h"
#include "observe/json.h"

namespace walferry::observe {
namespace {

template <typename Value>
std::optional<Value> optional_at(const Json& json, const char* key) {
  return json.at(key).is_null() ? std::nullopt : std::optional(json.at(key).get<Value>());
}

template <typename State, typename Names>
State named(const std::string& name, const Names& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail(Fault::kTransient, "its answer is from another version");
  return static_cast<State>(found - names.begin());
}

Json write_slot(const SlotStatus& slot) {
  return {{"exists", slot.exists},
          {"active", slot.active},
          {"server_position", format_lsn(slot.server_position)},
          {"confirmed", format_lsn(slot.confirmed)},
          {"bytes_behind", slot.bytes_behind},
          {"retained_bytes", slot.retained_bytes},
          {"wal_status", slot.wal_status},
          {"safe_wal_size", or_null(slot.safe_wal_size)},
          {"seconds_until_lost", or_null(slot.seconds_until_lost)}};
}

SlotStatus read_slot(const Json& json) {
  return {.exists = json.at("exists"),
          .active = json.at("active"),
          .bytes_behind = json.at("bytes_behind"),
          .retained_bytes = json.at("retained_bytes"),
          .wal_status = json.at("wal_status"),
          .safe_wal_size = optional_at<std::int64_t>(json, "safe_wal_size"),
          .seconds_until_lost = optional_at<double>(json, "seconds_until_lost")};
}

Json write_table(const TableStatus& table) {
  return {{"schema", table.source_table.space},
          {"table", table.source_table.table},
          {"destination_database", table.destination_table.space},
          {"destination_table", table.destination_table.table},
          {"record_source", or_null(table.record_source)},
          {"state", state_name(table.state)},
          {"error", or_null(table.error)},
          {"method", table.method ? Json(method_name(*table.method)) : Json()},
          {"lag_seconds", or_null(table.lag_seconds)},
          {"age_seconds", or_null(table.lag_seconds)},
          {"behind", or_null(table.behind)},
          {"history", table.history},
          {"snapshot_note", or_null(table.snapshot_note)},
          {"rows_pulled", table.rows_pulled},
          {"rows_pushed", table.rows_pushed},
          {"rows_loaded", table.rows_loaded},
          {"batches", table.batches},
          {"retries", table.retries},
          {"altered_values", table.altered_values},
          {"loads", table.loads},
          {"load_rows", table.load_rows},
          {"pages_done", table.pages_done},
          {"pages_total", table.pages_total},
          {"load_progress", load_fraction(table)}};
}

TableStatus read_table(const Json& json) {
  TableStatus table;
  json.at("schema").get_to(table.source_table.space);
  json.at("table").get_to(table.source_table.table);
  json.at("destination_database").get_to(table.destination_table.space);
  json.at("destination_table").get_to(table.destination_table.table);
  table.state = named<TableState>(json.at("state"), kTableStates);
  table.error = optional_at<std::string>(json, "error").value_or("");
  if (const auto method = optional_at<std::string>(json, "method")) {
    table.method = named<Method>(*method, kMethodNames);
  }
  table.lag_seconds = optional_at<double>(json, "age_seconds");
  // A walferry of an earlier release may be the one that answers.
  if (json.contains("history")) {
    table.history = json.at("history");
    table.snapshot_note = optional_at<std::string>(json, "snapshot_note").value_or("");
  }
  if (json.contains("behind")) table.behind = text_at(json, "behind");
  table.rows_pulled = json.at("rows_pulled");
  table.rows_pushed = json.at("rows_pushed");
  table.rows_loaded = json.at("rows_loaded");
  table.altered_values = json.at("altered_values");
  table.pages_done = json.at("pages_done");
  table.pages_total = json.at("pages_total");
  return table;
}

Json write_order(const Order& order) {
  return {{"action", action_name(order.action)},
          {"schema", order.table ? Json(order.table->space) : Json()},
          {"table", order.table ? Json(order.table->table) : Json()},
          {"can_cancel", order.action != Order::Action::kResume}};
}

Order read_order(const Json& json) {
  Order order{named<Order::Action>(json.at("action"), kActions)};
  if (!json.value("schema", Json()).is_null() || !json.value("table", Json()).is_null()) {
    order.table = TableName{json.at("schema"), json.at("table")};
  }
  return order;
}

Json write_source(const SourceStatus& source) {
  return {{"name", source.name},
          {"state", state_name(source.state)},
          {"error", or_null(source.error)},
          {"lag_seconds", or_null(source.lag_seconds)},
          {"queued", list_of(source.queued, write_order)},
          {"snapshot_age_seconds", or_null(snapshot_age(source))},
          {"received", format_lsn(source.received)},
          {"stored", format_lsn(source.stored)},
          {"checkpoint", format_lsn(source.checkpoint)},
          {"idle", source.idle},
          {"slot", source.slot ? write_slot(*source.slot) : Json()},
          {"tables", list_of(source.tables, write_table)},
          {"not_copied", list_of(source.not_copied, not_copied_json)}};
}

SourceStatus read_source(const Json& json) {
  SourceStatus source{.name = json.at("name"),
                      .state = named<SourceState>(json.at("state"), kSourceStates),
                      .error = optional_at<std::string>(json, "error").value_or(""),
                      .lag_seconds = optional_at<double>(json, "lag_seconds")};
  source.idle = json.value("idle", false);
  for (const Json& order : json.value("queued", Json::array())) {
    source.queued.push_back(read_order(order));
  }
  if (!json.at("slot").is_null()) source.slot = read_slot(json.at("slot"));
  for (const Json& table : json.at("tables")) source.tables.push_back(read_table(table));
  for (const Json& entry : json.at("not_copied")) {
    source.not_copied.push_back({{entry.at("schema"), entry.at("table")}, entry.at("reason")});
  }
  return source;
}

Json write_batch(const BatchRecord& batch) {
  return {{"time", std::chrono::duration<double>(batch.at.time_since_epoch()).count()},
          {"destination_database", batch.destination_table.space},
          {"destination_table", batch.destination_table.table},
          {"rows_pulled", batch.rows_pulled},
          {"rows_pushed", batch.rows_pushed},
          {"bytes", batch.bytes},
          {"write_seconds", batch.write_seconds},
          {"lag_seconds", batch.lag_seconds}};
}

std::string body_of(const HttpReply& reply, const HostPort& address) {
  if (!reply.complete()) {
    fail(Fault::kTransient, "{} gave no answer; see the log of the walferry there", address.text());
  }
  if (reply.status == 200) return reply.body;
  if (reply.status == 404 || !reply.headers.contains("cross-origin-resource-policy")) {
    fail(Fault::kConfig, "what listens on {} is not walferry; check `listen`", address.text());
  }
  if (reply.status == 401) throw WrongToken(Fault::kConfig, std::string(trim(reply.body)));
  fail(reply.status < 500 ? Fault::kConfig : Fault::kTransient, "{}", trim(reply.body));
}

}  // namespace

std::string status_to_json(const PipelineStatus& status, bool running) {
  const std::vector<std::string> not_ready =
      running ? reasons_not_ready(status) : std::vector<std::string>();
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return dump({{"name", status.name},
               {"time", now.count()},
               {"running", running},
               {"ready", running && not_ready.empty()},
               {"not_ready", not_ready},
               {"pulled_per_second", status.pulled_per_second},
               {"pushed_per_second", status.pushed_per_second},
               {"destination",
                {{"address", status.destination},
                 {"error", or_null(status.destination_error)},
                 {"silent_seconds", or_null(status.silent_seconds)},
                 {"active_parts", status.active_parts},
                 {"buffered_bytes", status.buffered_bytes},
                 {"inserts_per_second", status.budget.inserts_per_second},
                 {"budget_wait_seconds", status.budget.wait_seconds},
                 {"notice", or_null(budget_notice(status.budget))}}},
               {"sources", list_of(status.sources, write_source)},
               {"recent_batches", list_of(status.recent_batches, write_batch)}});
}

PipelineStatus status_from_json(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    const Json& destination = json.at("destination");
    PipelineStatus status{json.at("name"), destination.at("address"),
                          optional_at<std::string>(destination, "error").value_or("")};
    status.budget = {destination.value("inserts_per_second", 0.0),
                     destination.value("budget_wait_seconds", 0.0)};
    for (const Json& source : json.at("sources")) status.sources.push_back(read_source(source));
    return status;
  } catch (const Json::exception&) {
    fail(Fault::kTransient, "its answer is not walferry's status");
  }
}

std::string subject_to_json(const Subject& subject) {
  Json json = {{"source", subject.source}};
  if (subject.table) {
    json["schema"] = subject.table->space;
    json["table"] = subject.table->table;
  }
  return dump(json);
}

Subject subject_from_json(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    Subject subject;
    json.at("source").get_to(subject.source);
    // Any further key must be these two: a misspelled one would otherwise reload every table.
    if (json.size() > 1) {
      subject.table.emplace();
      json.at("schema").get_to(subject.table->space);
      json.at("table").get_to(subject.table->table);
    }
    return subject;
  } catch (const Json::exception&) {
    fail(Fault::kConfig,
         R"(send {{"source": "jp"}}, or {{"source": "jp", "schema": "app", "table": "orders"}})");
  }
}

std::pair<std::string, Order> cancellation_from_json(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    return {json.at("source").get<std::string>(), read_order(json)};
  } catch (const std::exception&) {
    fail(Fault::kConfig, R"(send an entry of "queued", with its "source" added)");
  }
}

Client::Client(const std::string& listen, std::function<std::string()> token,
               std::chrono::milliseconds timeout)
    : address_(HostPort::parse(listen).value()), token_(std::move(token)), timeout_(timeout) {
  if (address_.host == "0.0.0.0") address_.host = "127.0.0.1";
  if (address_.host == "::") address_.host = "::1";
}

std::optional<std::string> Client::ask(const std::string& action, const std::string& body) const {
  HttpRequest request{.method = body.empty() ? "GET" : "POST",
                      .url = fmt::format("http://{}/api/{}", address_.text(), action),
                      .headers = {"Content-Type: application/json"},
                      .body = body,
                      .direct = true,
                      .connect_timeout = std::min(timeout_, std::chrono::milliseconds(5000))};
  HttpClient http(timeout_);
  // Reading may need no token, and then the settings that hold it need not be readable.
  HttpReply reply = body.empty() ? http.send(request) : HttpReply{.status = 401};
  if (reply.status == 401) {
    const std::string token = token_();
    if (!token.empty()) request.headers.push_back("Authorization: Bearer " + token);
    reply = http.send(request);
  }
  if (reply.failure == HttpReply::Failure::kUnreachable) return std::nullopt;
  return body_of(reply, address_);
}

std::string Client::send(const std::string& action, const std::string& body) const {
  std::optional<std::string> answer = ask(action, body);
  if (!answer) fail(Fault::kTransient, "nothing listens on {}", address_.text());
  return std::move(*answer);
}

std::optional<std::string> Client::status() const {
  return ask("status", "");
}

void Client::post(const std::string& action, const Subject& subject) const {
  static_cast<void>(send(action, subject_to_json(subject)));
}

void Client::cancel(const std::string& source, const Order& order) const {
  Json json = write_order(order);
  json["source"] = source;
  static_cast<void>(send("cancel", dump(json)));
}

WaitProgress Client::wait(WaitRequest request) const {
  // To hurry more tables than are waited for does no harm.
  if (wait_request_to_json(request).size() > kMaxBodyBytes) request.tables.clear();
  return progress_from_json(send("wait", wait_request_to_json(request)));
}

Flushed Client::flush(const std::string& source, const TableName& table, Lsn position) const {
  const std::string request = dump({{"source", source},
                                    {"schema", table.space},
                                    {"table", table.table},
                                    {"position", format_lsn(position)}});
  try {
    const Json json = Json::parse(send("flush", request));
    return {json.at("name"), json.at("destination"),
            parse_lsn(json.at("stored").get<std::string>()).value_or(0)};
  } catch (const Json::exception&) {
    fail(Fault::kTransient, "the answer to a flush is not walferry's");
  }
}

}  // namespace walferry::observe
