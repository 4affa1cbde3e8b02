#include "http/client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/timing.h"
#include "config/words.h"

namespace walferry {
namespace {

using Failure = HttpReply::Failure;

Failure failure_of(CURLcode result, std::string_view detail, bool connected) {
  switch (result) {
    case CURLE_OK: return Failure::kNone;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT: return connected ? Failure::kOther : Failure::kUnreachable;
    case CURLE_ABORTED_BY_CALLBACK: return Failure::kTimeout;
    case CURLE_SEND_FAIL_REWIND: return Failure::kUnanswered;
    case CURLE_UNSUPPORTED_PROTOCOL: return Failure::kNotHttp;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE: return Failure::kUntrusted;
    default: return contains(detail, "wrong version number") ? Failure::kNotTls : Failure::kOther;
  }
}

}  // namespace

// One request and its reply, on a handle that is borrowed from the client.
class HttpClient::Transfer {
 public:
  Transfer(HttpClient& client, const HttpRequest& request) : client_(client) {
    client_.idle_.with([&](std::vector<Handle>& idle) {
      if (idle.empty()) return;
      handle_ = std::move(idle.back());
      idle.pop_back();
    });
    if (!handle_) handle_.reset(curl_easy_init());
    if (!handle_) throw std::bad_alloc();
    for (const std::string& line : request.headers) curl_slist_append(headers_.get(), line.c_str());
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_CONNECTTIMEOUT_MS, request.connect_timeout.value_or(client_.timeout_).count());
    if (request.direct) set(CURLOPT_PROXY, "");
    if (request.last_on_connection) {
      curl_slist_append(headers_.get(), "Connection: close");
      // A server may then close the connection without saying so in its answer.
      set(CURLOPT_FORBID_REUSE, 1L);
    }
    if (!client_.ca_file_.empty()) set(CURLOPT_CAINFO, client_.ca_file_.c_str());
    if (!request.user.empty()) {
      set(CURLOPT_USERNAME, request.user.c_str());
      set(CURLOPT_PASSWORD, request.password.c_str());
    }
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_NOPROGRESS, 0L);
    set_callback(CURLOPT_XFERINFOFUNCTION, CURLOPT_XFERINFODATA, &on_tick);
    set_callback(CURLOPT_HEADERFUNCTION, CURLOPT_HEADERDATA, &on_header);
    set_callback(CURLOPT_WRITEFUNCTION, CURLOPT_WRITEDATA, &on_write);
  }

  void set(CURLoption option, auto value) { curl_easy_setopt(handle_.get(), option, value); }

  // With no way to rewind the body, libcurl cannot send it again behind the caller's back.
  void read_from(Body& body) {
    body_ = &body;
    set(CURLOPT_POST, 1L);
    set_callback(CURLOPT_READFUNCTION, CURLOPT_READDATA, &on_read);
  }

  HttpReply run(const Receiver& receive) {
    constexpr std::size_t kMostIdle = 32;
    receive_ = &receive;
    const CURLcode result = curl_easy_perform(handle_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    reply_.failure = failure_of(result, detail_.data(), reply_.status != 0);
    if (reply_.failure == Failure::kTimeout) {
      reply_.error = fmt::format("no answer for {} ms", client_.timeout_.count());
    } else if (!reply_.complete()) {
      reply_.error = detail_[0] != 0 ? detail_.data() : curl_easy_strerror(result);
    }
    // A server that refuses a streamed body may leave part of it unread on the connection.
    const bool reusable = body_ == nullptr ? reply_.complete() : reply_.ok();
    curl_easy_reset(handle_.get());
    client_.idle_.with([&](std::vector<Handle>& idle) {
      if (reusable && idle.size() < kMostIdle) idle.push_back(std::move(handle_));
    });
    return std::move(reply_);
  }

 private:
  void set_callback(CURLoption option, CURLoption data, auto* callback) {
    set(option, callback);
    set(data, this);
  }

  // Keeps exceptions out of libcurl, and the time that `step` takes out of the timeout.
  bool guard(const auto& step) noexcept {
    try {
      step();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    moved_at_ = Clock::now();
    return !thrown_;
  }

  static std::size_t on_read(char* buffer, std::size_t, std::size_t room, void* transfer) {
    Transfer& self = *static_cast<Transfer*>(transfer);
    std::size_t filled = 0;
    const auto fill = [&] {
      while (filled < room &&
             !(self.piece_.empty() && (self.piece_ = self.body_->next()).empty())) {
        const std::size_t size = self.piece_.copy(buffer + filled, room - filled);
        self.piece_.remove_prefix(size);
        filled += size;
      }
    };
    return self.guard(fill) ? filled : CURL_READFUNC_ABORT;
  }

  static std::size_t on_header(char* data, std::size_t, std::size_t size, void* transfer) {
    Transfer& self = *static_cast<Transfer*>(transfer);
    curl_easy_getinfo(self.handle_.get(), CURLINFO_RESPONSE_CODE, &self.reply_.status);
    const auto note = [&] {
      const std::string_view line(data, size);
      const std::size_t colon = line.find(':');
      if (colon == std::string_view::npos) return;
      self.reply_.headers[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
    };
    return self.guard(note) ? size : 0;
  }

  static std::size_t on_write(char* data, std::size_t, std::size_t size, void* transfer) {
    Transfer& self = *static_cast<Transfer*>(transfer);
    return self.guard([&] { (*self.receive_)(self.reply_, {data, size}); }) ? size : 0;
  }

  static int on_tick(void* transfer, curl_off_t, curl_off_t, curl_off_t, curl_off_t sent) {
    Transfer& self = *static_cast<Transfer*>(transfer);
    if (std::exchange(self.sent_, sent) != sent) self.moved_at_ = Clock::now();
    return Clock::now() - self.moved_at_ > self.client_.timeout_ ? 1 : 0;
  }

  HttpClient& client_;
  // Without this header, libcurl would wait for a go-ahead before it sends a large body.
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{
      curl_slist_append(nullptr, "Expect:"), curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> detail_{};
  Body* body_ = nullptr;
  std::string_view piece_;  // What is left to send of the body's latest piece.
  const Receiver* receive_ = nullptr;
  HttpReply reply_;
  std::exception_ptr thrown_;
  curl_off_t sent_ = 0;
  Clock::time_point moved_at_ = Clock::now();
  // It points at the other members, so it is destroyed first.
  Handle handle_{nullptr, curl_easy_cleanup};
};

HttpClient::HttpClient(std::chrono::milliseconds timeout, std::string ca_file)
    : timeout_(timeout), ca_file_(std::move(ca_file)) {
  [[maybe_unused]] static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
}

HttpReply HttpClient::send(const HttpRequest& request) {
  // A page from BigQuery holds 20 MB of values, which JSON can make several times longer.
  constexpr std::size_t kLargestBody = std::size_t{256} << 20;
  Transfer transfer(*this, request);
  // Google compresses a reply only for a user agent that has "gzip" in its name.
  transfer.set(CURLOPT_USERAGENT, "walferry (gzip)");
  transfer.set(CURLOPT_ACCEPT_ENCODING, "gzip");
  if (!request.body.empty()) transfer.set(CURLOPT_POSTFIELDS, request.body.c_str());
  std::string body;
  HttpReply reply = transfer.run([&](const HttpReply&, std::string_view piece) {
    if (body.size() > kLargestBody) fail(Fault::kTransient, "an HTTP reply is over 256 MiB");
    body += piece;
  });
  reply.body = std::move(body);
  return reply;
}

HttpReply HttpClient::stream(const HttpRequest& request, Body& body, const Receiver& receive) {
  Transfer transfer(*this, request);
  transfer.read_from(body);
  transfer.set(CURLOPT_USERAGENT, "walferry");
  transfer.set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  transfer.set(CURLOPT_BUFFERSIZE, 128L << 10);
  transfer.set(CURLOPT_UPLOAD_BUFFERSIZE, 256L << 10);
  // ClickHouse usually closes a connection after ten idle seconds. This request could not be sent
  // again if that happened under it, so it takes only a younger one.
  transfer.set(CURLOPT_MAXAGE_CONN, 8L);
  return transfer.run(receive);
}

}  // namespace walferry
