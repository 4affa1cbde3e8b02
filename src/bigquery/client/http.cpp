#include "bigquery/client/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace walferry::bigquery {
namespace {

// A page holds 20 MB of values, which JSON can make several times longer.
constexpr std::size_t kReplyLimit = std::size_t{256} << 20;
constexpr long kLocalConnectMilliseconds = 3'000;

std::size_t collect(char* data, std::size_t /*one*/, std::size_t size, void* into) {
  auto& body = *static_cast<std::string*>(into);
  if (body.size() + size > kReplyLimit) return 0;
  body.append(data, size);
  return size;
}

}  // namespace

HttpClient::HttpClient(std::chrono::milliseconds timeout) : timeout_(timeout) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

HttpClient::Handle HttpClient::take_handle() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return {curl_easy_init(), curl_easy_cleanup};
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

HttpReply HttpClient::send(const HttpRequest& request) {
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, "Expect:"),
                                                             curl_slist_free_all);
  for (const std::string& line : request.headers) curl_slist_append(headers.get(), line.c_str());

  Handle handle = take_handle();
  CURL* curl = handle.get();
  HttpReply reply;
  std::array<char, CURL_ERROR_SIZE> error{};
  const long milliseconds = timeout_.count();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "walferry (gzip)");
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
  if (!request.body.empty()) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.c_str());
  if (request.local) curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS,
                   request.local ? kLocalConnectMilliseconds : milliseconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, std::max(1L, milliseconds / 1000));
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);

  if (const CURLcode result = curl_easy_perform(curl); result != CURLE_OK) {
    reply.body = error[0] != '\0' ? error.data() : curl_easy_strerror(result);
  } else {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  }
  curl_easy_reset(curl);
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(handle));
  return reply;
}

std::string url_encode(std::string_view text) {
  if (text.empty()) return {};
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return encoded.get();
}

}  // namespace walferry::bigquery
