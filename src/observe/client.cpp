#include "observe/client.h"

#include "base/error.h"
#include "config/words.h"
#include "http/client.h"
#include "observe/json.h"

namespace walferry::observe {
namespace {

// With a body, it is a POST.
HttpReply ask(const HostPort& address, const std::string& action, const std::string& body = {},
              const std::string& token = {}) {
  HttpRequest request{.method = body.empty() ? "GET" : "POST",
                      .url = fmt::format("http://{}/api/{}", address.text(), action),
                      .headers = {"Content-Type: application/json"},
                      .body = body,
                      .direct = true,
                      .connect_timeout = std::chrono::seconds(5)};
  if (!token.empty()) request.headers.push_back("Authorization: Bearer " + token);
  return HttpClient(std::chrono::seconds(30)).send(request);
}

std::string body_of(const HttpReply& reply, const HostPort& address) {
  if (!reply.complete()) {
    fail(Fault::kTransient, "{} gave no answer; see the log of the walferry there", address.text());
  }
  if (reply.status == 200) return reply.body;
  if (reply.status == 404 || !reply.headers.contains("cross-origin-resource-policy")) {
    fail(Fault::kConfig, "what listens on {} is not walferry; check `listen`", address.text());
  }
  fail(reply.status < 500 ? Fault::kConfig : Fault::kTransient, "{}", trim(reply.body));
}

}  // namespace

Client::Client(const std::string& listen) : address_(HostPort::parse(listen).value()) {
  if (address_.host == "0.0.0.0") address_.host = "127.0.0.1";
  if (address_.host == "::") address_.host = "::1";
}

std::optional<std::string> Client::status() const {
  const HttpReply reply = ask(address_, "status");
  if (reply.failure == HttpReply::Failure::kUnreachable) return std::nullopt;
  return body_of(reply, address_);
}

void Client::post(const std::string& action, const Subject& subject,
                  const std::string& token) const {
  body_of(ask(address_, action, subject_to_json(subject), token), address_);
}

Flushed Client::flush(const std::string& source, const TableName& table, Lsn position,
                      const std::string& token) const {
  const std::string request = dump({{"source", source},
                                    {"schema", table.space},
                                    {"table", table.table},
                                    {"position", format_lsn(position)}});
  try {
    const Json json = Json::parse(body_of(ask(address_, "flush", request, token), address_));
    return {json.at("name"), json.at("destination"),
            parse_lsn(json.at("stored").get<std::string>()).value_or(0)};
  } catch (const Json::exception&) {
    fail(Fault::kTransient, "the answer to a flush is not walferry's");
  }
}

}  // namespace walferry::observe
