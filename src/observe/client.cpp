#include "observe/client.h"

#include <httplib.h>

#include "base/error.h"
#include "config/words.h"

namespace walferry::observe {
namespace {

httplib::Client connect_to(const HostPort& address) {
  httplib::Client http(address.host, address.port.value());
  http.set_connection_timeout(5);
  http.set_read_timeout(30);
  http.set_tcp_nodelay(true);
  return http;
}

const httplib::Response& expect_success(const httplib::Result& result, const HostPort& address) {
  if (!result) {
    fail(Fault::kTransient, "{} gave no answer; see the log of the walferry there", address.text());
  }
  if (result->status == 200) return *result;
  if (result->status == 404 || !result->has_header("Cross-Origin-Resource-Policy")) {
    fail(Fault::kConfig, "what listens on {} is not walferry; check `listen`", address.text());
  }
  fail(result->status < 500 ? Fault::kConfig : Fault::kTransient, "{}", trim(result->body));
}

std::string post_json(const HostPort& address, const std::string& action, const std::string& body,
                      const std::string& token) {
  httplib::Headers headers;
  if (!token.empty()) headers.emplace("Authorization", "Bearer " + token);
  const httplib::Result result =
      connect_to(address).Post("/api/" + action, headers, body, "application/json");
  return expect_success(result, address).body;
}

}  // namespace

Client::Client(const std::string& listen) : address_(HostPort::parse(listen).value()) {
  if (address_.host == "0.0.0.0") address_.host = "127.0.0.1";
  if (address_.host == "::") address_.host = "::1";
}

std::optional<std::string> Client::status() const {
  const httplib::Result result = connect_to(address_).Get("/api/status");
  if (result.error() == httplib::Error::Connection) return std::nullopt;
  return expect_success(result, address_).body;
}

void Client::post(const std::string& action, const Subject& subject,
                  const std::string& token) const {
  post_json(address_, action, subject_to_json(subject), token);
}

Flushed Client::flush(const FlushRequest& request, const std::string& token) const {
  return flushed_from_json(post_json(address_, "flush", flush_request_to_json(request), token));
}

}  // namespace walferry::observe
