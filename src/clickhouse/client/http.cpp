#include "clickhouse/client/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>
#include <new>
#include <optional>
#include <utility>

#include "clickhouse/client/errors.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

using Clock = std::chrono::steady_clock;

bool is_tls_setup_fault(CURLcode result, std::string_view detail) {
  return result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE ||
         (result == CURLE_SSL_CONNECT_ERROR &&
          detail.find("wrong version number") != std::string_view::npos);
}

// One request and its answer.
class Exchange {
 public:
  Exchange(CURL* curl, const HttpClient::Request& request, std::chrono::milliseconds timeout)
      : curl_(curl),
        request_(&request),
        timeout_(timeout),
        compressed_(request.compress ? compress(*request.body) : nullptr) {
    add_header("Content-Type: application/octet-stream");
    add_header("Expect:");
    if (compressed_) add_header("Content-Encoding: zstd");
    curl_easy_setopt(curl_, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, detail_.data());
    // With no way to rewind the body, libcurl cannot resend it behind the caller's back.
    curl_easy_setopt(curl_, CURLOPT_READFUNCTION, &Exchange::on_read);
    curl_easy_setopt(curl_, CURLOPT_READDATA, this);
    curl_easy_setopt(curl_, CURLOPT_WRITEFUNCTION, &Exchange::on_write);
    curl_easy_setopt(curl_, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl_, CURLOPT_HEADERFUNCTION, &Exchange::on_header);
    curl_easy_setopt(curl_, CURLOPT_HEADERDATA, this);
    curl_easy_setopt(curl_, CURLOPT_XFERINFOFUNCTION, &Exchange::on_tick);
    curl_easy_setopt(curl_, CURLOPT_XFERINFODATA, this);
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, nullptr);
    curl_easy_setopt(curl_, CURLOPT_HTTPHEADER, nullptr);
    curl_easy_setopt(curl_, CURLOPT_XFERINFOFUNCTION, nullptr);
  }

  void run(const std::string& address) {
    const CURLcode result = curl_easy_perform(curl_);
    if (thrown_) std::rethrow_exception(thrown_);
    // After a 200 header, the server reports an error by appending it and breaking the connection.
    // Where no data is expected, an appended error is enough.
    const bool failed_late = (result != CURLE_OK || !request_->sink) && holds_exception(tail_);
    if (failed_late || (status() != 0 && !accepted() && (result == CURLE_OK || status() != 200))) {
      throw classify({status(), exception_code(), tail_}, address);
    }
    if (result != CURLE_OK) fail_transport(result, address);
  }

 private:
  static constexpr std::size_t kTailBytes = std::size_t{32} << 10;

  static std::size_t on_read(char* buffer, std::size_t, std::size_t room, void* self) {
    auto* exchange = static_cast<Exchange*>(self);
    std::size_t size = 0;
    return exchange->guard([&] { size = exchange->fill(buffer, room); }) ? size
                                                                         : CURL_READFUNC_ABORT;
  }
  static std::size_t on_write(const char* data, std::size_t, std::size_t size, void* self) {
    auto* exchange = static_cast<Exchange*>(self);
    return exchange->guard([&] { exchange->receive({data, size}); }) ? size : 0;
  }
  static std::size_t on_header(const char*, std::size_t, std::size_t size, void* self) {
    static_cast<Exchange*>(self)->moved_at_ = Clock::now();
    return size;
  }
  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    const auto* exchange = static_cast<Exchange*>(self);
    return Clock::now() - exchange->moved_at_ > exchange->timeout_ ? 1 : 0;
  }

  // Keeps exceptions out of libcurl, and our own time out of the timeout.
  template <typename Step>
  bool guard(const Step& step) noexcept {
    try {
      step();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    moved_at_ = Clock::now();
    return !thrown_;
  }

  std::size_t fill(char* buffer, std::size_t room) {
    Body& body = compressed_ ? *compressed_ : *request_->body;
    std::size_t filled = 0;
    while (filled < room) {
      if (piece_.empty()) piece_ = body.next();
      if (piece_.empty()) break;
      const std::size_t size = piece_.copy(buffer + filled, room - filled);
      piece_.remove_prefix(size);
      filled += size;
    }
    return filled;
  }

  void receive(std::string_view data) {
    if (!accepted_) accepted_ = accepted();
    if (!*accepted_) {
      if (tail_.size() < kTailBytes) tail_ += data;
      return;
    }
    if (tail_.size() > 2 * kTailBytes) tail_.erase(0, tail_.size() - kTailBytes);
    tail_ += data;
    if (request_->sink) request_->sink(data);
  }

  [[nodiscard]] long status() const {
    long status = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  [[nodiscard]] std::optional<std::string_view> header(const char* name) const {
    curl_header* found = nullptr;
    if (curl_easy_header(curl_, name, 0, CURLH_HEADER, -1, &found) != CURLHE_OK) return {};
    return found->value;
  }

  [[nodiscard]] int exception_code() const {
    return values::parse_number<int>(header("X-ClickHouse-Exception-Code").value_or(""))
        .value_or(0);
  }

  // Some other server's 200 must not count as a stored insert.
  [[nodiscard]] bool accepted() const {
    return status() == 200 && exception_code() == 0 &&
           (header("X-ClickHouse-Summary") || header("X-ClickHouse-Query-Id"));
  }

  [[noreturn]] void fail_transport(CURLcode result, const std::string& address) const {
    if (result == CURLE_ABORTED_BY_CALLBACK) {
      fail(Fault::kTransient, "ClickHouse at {} timed out: no answer for {} ms", address,
           timeout_.count());
    }
    if (result == CURLE_SEND_FAIL_REWIND) {
      fail(Fault::kTransient, "ClickHouse at {} closed the connection without an answer", address);
    }
    const std::string_view detail = detail_[0] != 0 ? detail_.data() : curl_easy_strerror(result);
    if (is_tls_setup_fault(result, detail)) {
      fail(Fault::kConfig, "no TLS connection to ClickHouse at {}: {}; {}", address, detail,
           result == CURLE_SSL_CONNECT_ERROR
               ? "this port does not speak TLS, so write http:// or name the HTTPS port"
               : "use the host name in the server's certificate, and set destination.ca_file to "
                 "the PEM file of the authority that signed it");
    }
    if (result == CURLE_UNSUPPORTED_PROTOCOL) throw classify({}, address);
    fail(Fault::kTransient, "cannot reach ClickHouse at {}: {}", address, detail);
  }

  void add_header(const char* line) { headers_.reset(curl_slist_append(headers_.release(), line)); }

  CURL* curl_;
  const HttpClient::Request* request_;
  std::chrono::milliseconds timeout_;
  std::unique_ptr<Body> compressed_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr,
                                                                       curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::string_view piece_;
  std::string tail_;
  std::optional<bool> accepted_;
  std::exception_ptr thrown_;
  Clock::time_point moved_at_ = Clock::now();
};

}  // namespace

HttpClient::HttpClient(Endpoint endpoint, Options options)
    : endpoint_(std::move(endpoint)), options_(std::move(options)) {
  static std::once_flag initialized;
  std::call_once(initialized, [] { curl_global_init(CURL_GLOBAL_DEFAULT); });
}

void HttpClient::post(const Request& request) {
  constexpr std::size_t kMostIdle = 16;
  Handle handle = borrow();
  const std::string url = endpoint_.address + endpoint_.path + "?" + request.parameters;
  curl_easy_setopt(handle.get(), CURLOPT_URL, url.c_str());
  Exchange(handle.get(), request, options_.timeout).run(endpoint_.address);

  const std::scoped_lock lock(mutex_);
  if (idle_.size() < kMostIdle) idle_.push_back(std::move(handle));
}

HttpClient::Handle HttpClient::borrow() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    return handle;
  }
  Handle handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) throw std::bad_alloc();
  curl_easy_setopt(curl, CURLOPT_POST, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "walferry");
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 128L << 10);
  curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, 256L << 10);
  // Under the server's usual ten seconds, so that it does not close a connection as we reuse it.
  curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, 8L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(options_.timeout.count()));
  if (endpoint_.loopback) curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  if (!options_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, options_.ca_file.c_str());
  if (!endpoint_.user.empty() || !endpoint_.password.empty()) {
    curl_easy_setopt(curl, CURLOPT_USERNAME,
                     endpoint_.user.empty() ? "default" : endpoint_.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, endpoint_.password.c_str());
  }
  return handle;
}

}  // namespace walferry::clickhouse
