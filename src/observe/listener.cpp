#include "observe/listener.h"

#include <httplib.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "config/url.h"
#include "observe/access.h"
#include "observe/api.h"
#include "observe/health.h"
#include "observe/history.h"
#include "observe/json.h"
#include "observe/metrics.h"
#include "observe/printable.h"
#include "observe/ticker.h"

namespace walferry::observe {
namespace {

using httplib::Request;
using httplib::Response;
using Handled = httplib::Server::HandlerResponse;

constexpr std::size_t kThreads = 8;
// With the charset, httplib does not spend time on compressing it.
constexpr const char* kJson = "application/json; charset=utf-8";

void reply(Response& response, int status, const std::string& text) {
  response.status = status;
  response.set_content(text + "\n", "text/plain; charset=utf-8");
}

void reply_with_error(const Request& /*request*/, Response& response, std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Error& error) {
    reply(response, error.fault() == Fault::kConfig ? 400 : 503, error.what());
  } catch (const std::exception& error) {
    reply(response, 500, error.what());
  }
}

const char* content_type(std::string_view file_name) {
  if (file_name.ends_with(".html")) return "text/html; charset=utf-8";
  if (file_name.ends_with(".css")) return "text/css; charset=utf-8";
  if (file_name.ends_with(".svg")) return "image/svg+xml";
  return "application/javascript; charset=utf-8";
}

std::string path_of(const PageFile& file) {
  return file.name == "index.html" ? "/" : fmt::format("/{}", file.name);
}

// The page's files are the same in every walferry, and hold no data.
std::optional<PageFile> page_file_at(const std::string& path) {
  const std::vector<PageFile> files = page_files();
  const auto found = std::ranges::find(files, path, path_of);
  return found == files.end() ? std::nullopt : std::optional(*found);
}

void reply_with_file(Response& response, const PageFile& file) {
  response.set_content(file.content.data(), file.content.size(), content_type(file.name));
}

bool is_open(const std::string& path) {
  return path == "/metrics" || path == "/healthz" || path == "/readyz" ||
         (path != "/" && page_file_at(path));
}

Caller caller_of(const Request& request) {
  return {.changes_state = request.method != "GET" && request.method != "HEAD",
          .host = request.get_header_value("Host"),
          .origin = request.get_header_value("Origin"),
          .fetch_site = request.get_header_value("Sec-Fetch-Site"),
          .content_type = request.get_header_value("Content-Type"),
          .authorization = request.get_header_value("Authorization"),
          .wants_open_path = is_open(request.path)};
}

// httplib holds to its size limit only for a plain body of stated length.
bool body_is_unbounded(const Request& request) {
  return !request.has_header("Content-Length") || request.has_header("Transfer-Encoding") ||
         request.has_header("Content-Encoding");
}

Json write_point(const History::Point& point) {
  return {{"time", point.time},
          {"lag_seconds", or_null(point.lag_seconds)},
          {"pulled_per_second", point.pulled_per_second},
          {"pushed_per_second", point.pushed_per_second},
          {"retained_bytes", or_null(point.retained_bytes)},
          {"bytes_behind", or_null(point.bytes_behind)}};
}

std::tuple<std::string, TableName, Lsn> read_flush_request(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    const Lsn position = parse_lsn(json.at("position").get<std::string>()).value();
    return {json.at("source").get<std::string>(), TableName{json.at("schema"), json.at("table")},
            position};
  } catch (const std::exception&) {
    fail(Fault::kConfig,
         R"(send {{"source": "jp", "schema": "app", "table": "orders", "position": "0/1A2B3C4"}})");
  }
}

class HttpListener final : public Listener {
 public:
  HttpListener(HostPort address, std::string token, Control control)
      : address_(std::move(address)),
        rules_{address_.is_loopback(), std::move(token)},
        control_(std::move(control)) {
    configure();
    add_page_routes();
    add_reading_routes();
    add_changing_routes();
    bind();
    if (!rules_.on_loopback && rules_.token.empty()) {
      log::warn(
          "{} serves only the metrics and the probes; for the page and the commands, set `token` "
          "or WALFERRY_TOKEN",
          address_.text());
    }
    thread_ = std::jthread([this] {
      http_.listen_after_bind();
      ended_ = true;
    });
  }

  ~HttpListener() override {
    // `stop` does nothing until the thread has begun to listen.
    while (!http_.is_running() && !ended_)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    http_.stop();
  }

  [[nodiscard]] std::string address() const override { return address_.text(); }

 private:
  void configure() {
    http_.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
    // An idle connection holds a thread, so none is kept.
    http_.set_keep_alive_max_count(1).set_keep_alive_timeout(1).set_read_timeout(2);
    http_.set_payload_max_length(kMaxBodyBytes).set_tcp_nodelay(true);
    // The default, SO_REUSEPORT, would let two processes share the port unnoticed.
    http_.set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    http_.set_default_headers(
        {{"Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"},
         {"Cross-Origin-Resource-Policy", "same-origin"},
         {"X-Content-Type-Options", "nosniff"},
         {"Cache-Control", "no-store"}});
    http_.set_exception_handler(reply_with_error);
    http_.set_pre_routing_handler([this](const Request& request, Response& response) {
      const Caller caller = caller_of(request);
      std::optional<Refusal> refusal = rules_.check(caller);
      if (!refusal && caller.changes_state && body_is_unbounded(request)) {
        refusal = Refusal{411, "send a plain body with its Content-Length"};
      }
      if (!refusal) return Handled::Unhandled;
      if (!rules_.on_loopback && !caller.changes_state && request.path == "/") {
        // A browser shows this all the same, and so the page can ask for the token.
        response.status = refusal->status;
        reply_with_file(response, page_file_at("/").value());
      } else {
        reply(response, refusal->status, refusal->reason);
      }
      return Handled::Handled;
    });
  }

  void add_page_routes() {
    for (const PageFile& file : page_files()) {
      http_.Get(path_of(file),
                [file](const Request&, Response& response) { reply_with_file(response, file); });
    }
  }

  void add_reading_routes() {
    http_.Get("/healthz", [](const Request&, Response& response) { reply(response, 200, "ok"); });
    http_.Get("/readyz", [this](const Request&, Response& response) {
      std::string text;
      for (const std::string& reason : reasons_not_ready(control_.status())) {
        text += (text.empty() ? "" : "\n") + printable(reason);
      }
      reply(response, text.empty() ? 200 : 503, text.empty() ? "ready" : text);
    });
    http_.Get("/metrics", [this](const Request&, Response& response) {
      response.set_content(
          prometheus::TextSerializer().Serialize(collect_metrics(control_.status())),
          "text/plain; version=0.0.4; charset=utf-8");
    });
    http_.Get("/api/status", [this](const Request&, Response& response) {
      PipelineStatus status = control_.status();
      history_.add_rates(status);
      response.set_content(status_to_json(status), kJson);
    });
    http_.Get("/api/history", [this](const Request&, Response& response) {
      response.set_content(dump(list_of(history_.points(), write_point)), kJson);
    });
  }

  void add_changing_routes() {
    http_.Post("/api/(pause|resume)", [this](const Request& request, Response& response) {
      const Subject subject = subject_from_json(request.body);
      if (subject.table) fail(Fault::kConfig, "a source pauses as a whole; leave the table out");
      control_.set_paused(subject.source, request.path == "/api/pause");
      reply(response, 200, "ok");
    });
    http_.Post("/api/(resync|retype)", [this](const Request& request, Response& response) {
      const Subject subject = subject_from_json(request.body);
      control_.resync(subject.source, subject.table, request.path == "/api/retype");
      reply(response, 200, "ok");
    });
    http_.Post("/api/cancel", [this](const Request& request, Response& response) {
      std::apply(control_.cancel, cancellation_from_json(request.body));
      reply(response, 200, "ok");
    });
    http_.Post("/api/wait", [this](const Request& request, Response& response) {
      const WaitRequest wait = wait_request_from_json(request.body);
      response.set_content(progress_to_json(control_.await(wait.source, wait.ticket, wait.tables)),
                           kJson);
    });
    http_.Post("/api/flush", [this](const Request& request, Response& response) {
      const Flushed flushed = std::apply(control_.flush, read_flush_request(request.body));
      const Json answer = {{"name", flushed.name},
                           {"destination", flushed.destination},
                           {"stored", format_lsn(flushed.stored)}};
      response.set_content(dump(answer), kJson);
    });
  }

  void bind() {
    errno = 0;
    int port = address_.port.value();
    if (port == 0) {
      port = http_.bind_to_any_port(address_.host);
    } else if (!http_.bind_to_port(address_.host, port)) {
      port = -1;
    }
    if (port < 0) {
      const bool from_bind = errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EACCES;
      const std::string cause =
          from_bind ? std::generic_category().message(errno) : "the host is not known";
      fail(Fault::kConfig, R"(cannot listen on {}: {}; set `listen` to another address, or "off")",
           address_.text(), cause);
    }
    address_.port = static_cast<std::uint16_t>(port);
  }

  HostPort address_;
  AccessRules rules_;
  Control control_;
  History history_;
  httplib::Server http_;
  std::atomic<bool> ended_ = false;
  Ticker ticker_{History::kInterval,
                 [this] { history_.record(std::chrono::system_clock::now(), control_.status()); }};
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Listener> open_listener(const Config& config, Control control) {
  if (config.listen.empty()) return nullptr;
  try {
    return std::make_unique<HttpListener>(HostPort::parse(config.listen).value(), config.token,
                                          std::move(control));
  } catch (const Error& error) {
    if (!config.listen_is_default) throw;
    log::warn("{}. Going on without the page and the metrics", error.what());
    return nullptr;
  }
}

}  // namespace walferry::observe
