#include "http/client.h"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/error.h"

namespace walferry {
namespace {

using namespace std::chrono_literals;
using Failure = HttpReply::Failure;

constexpr const char* kOk = "HTTP/1.1 200 OK\r\nX-Mark: a:b \r\nContent-Length: 2\r\n\r\nok";
constexpr const char* kHangUp = "hang up";
constexpr const char* kSilence = "";

// Gives each request the next of its answers, on a loopback port of its own.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::vector<std::string> answers) : answers_(std::move(answers)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* const any = reinterpret_cast<sockaddr*>(&address);
    EXPECT_TRUE(bind(socket_, any, size) == 0 && getsockname(socket_, any, &size) == 0 &&
                listen(socket_, 4) == 0);
    url_ = fmt::format("http://127.0.0.1:{}/", ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int peer = 0; (peer = accept(socket_, nullptr, nullptr)) >= 0; close(peer)) serve(peer);
    });
  }
  ScriptedServer(const ScriptedServer&) = delete;
  ScriptedServer& operator=(const ScriptedServer&) = delete;
  ~ScriptedServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  [[nodiscard]] HttpRequest request() const {
    return {.method = "POST", .url = url_, .direct = true};
  }
  [[nodiscard]] std::size_t requests() const { return requests_; }

 private:
  void serve(int peer) {
    std::string text;
    for (char byte = 0; recv(peer, &byte, 1, 0) == 1;) {
      text += byte;
      const bool chunked = text.find("chunked") != std::string::npos;
      if (!text.ends_with(chunked ? "\r\n0\r\n\r\n" : "\r\n\r\n")) continue;
      text.clear();
      const std::string& answer = answers_.at(requests_++);
      if (answer == kHangUp) return;
      send(peer, answer.data(), answer.size(), MSG_NOSIGNAL);
    }
  }

  std::vector<std::string> answers_;
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::string url_;
  std::atomic<std::size_t> requests_{0};
  std::thread thread_;
};

class Rows final : public Body {
 public:
  std::string_view next() override { return std::exchange(text_, {}); }

 private:
  std::string_view text_ = "rows";
};

HttpReply stream(HttpClient& client, const HttpRequest& request) {
  Rows rows;
  return client.stream(request, rows, [](const HttpReply&, std::string_view) {});
}

TEST(Http, AStreamIsNeverSentTwice) {
  const ScriptedServer server({kOk, kHangUp, kOk});
  HttpClient client(10s);
  EXPECT_TRUE(stream(client, server.request()).ok());
  EXPECT_EQ(stream(client, server.request()).failure, Failure::kUnanswered);
  EXPECT_EQ(server.requests(), 2);
}

TEST(Http, APlainRequestOutlivesItsKeptConnection) {
  const ScriptedServer server({kOk, kHangUp, kOk});
  HttpClient client(10s);
  EXPECT_EQ(client.send(server.request()).headers.at("x-mark"), "a:b");
  EXPECT_EQ(client.send(server.request()).body, "ok");
  EXPECT_EQ(server.requests(), 3);
}

TEST(Http, NoRedirectIsFollowed) {
  const ScriptedServer server({"HTTP/1.1 307 X\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n", kOk});
  EXPECT_EQ(HttpClient(10s).send(server.request()).status, 307);
  EXPECT_EQ(server.requests(), 1);
}

TEST(Http, ADirectRequestPassesTheProxyBy) {
  const ScriptedServer server({kOk});
  const ScriptedServer proxy({kOk});
  setenv("http_proxy", proxy.request().url.c_str(), 1);
  unsetenv("no_proxy");
  unsetenv("NO_PROXY");
  HttpRequest request = server.request();
  EXPECT_TRUE(HttpClient(10s).send(request).ok());
  EXPECT_EQ(proxy.requests(), 0);
  request.direct = false;
  EXPECT_TRUE(HttpClient(10s).send(request).ok());
  EXPECT_EQ(proxy.requests(), 1);
  unsetenv("http_proxy");
}

TEST(Http, SilenceEndsInATimeout) {
  const ScriptedServer server({kSilence});
  HttpRequest request = server.request();
  request.connect_timeout = 10s;
  const HttpReply reply = HttpClient(200ms).send(request);
  EXPECT_EQ(reply.failure, Failure::kTimeout);
  EXPECT_TRUE(reply.transient());
}

TEST(Http, AFinalErrorOfTheBodyStaysFinal) {
  struct Refusing final : Body {
    std::string_view next() override { throw Error(Fault::kRejected, "key").as_final(); }
  } body;
  const ScriptedServer server({});
  HttpClient client(10s);
  EXPECT_THAT([&] { return client.stream(server.request(), body, {}); },
              testing::Throws<Error>(testing::Property(&Error::is_final, true)));
  EXPECT_EQ(server.requests(), 0);
}

}  // namespace
}  // namespace walferry
