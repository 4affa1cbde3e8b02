#include "clickhouse/client/endpoint.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>

#include "base/error.h"

namespace walferry::clickhouse {
namespace {

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

std::string percent_decode(std::string_view text) {
  if (text.empty()) return {};
  int size = 0;
  const CurlText decoded(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size), curl_free);
  return {decoded.get(), static_cast<std::size_t>(size)};
}

std::string part_of(CURLU* url, CURLUPart part) {
  char* found = nullptr;
  if (curl_url_get(url, part, &found, 0) != CURLUE_OK) return {};
  return CurlText(found, curl_free).get();
}

// Splits at the last @, so that no piece of a badly escaped password can pass for the host.
void take_credentials(std::string_view& rest, std::string_view setting, Endpoint& endpoint) {
  const std::size_t at = rest.rfind('@');
  if (at == std::string_view::npos) return;
  const std::string_view credentials = rest.substr(0, at);
  if (credentials.find_first_of("/?#") != std::string_view::npos) {
    fail(Fault::kConfig,
         "{}: the user or password holds one of / ? #; write them as %2F, %3F and %23", setting);
  }
  const std::size_t colon = credentials.find(':');
  endpoint.user = percent_decode(credentials.substr(0, colon));
  if (colon != std::string_view::npos) {
    endpoint.password = percent_decode(credentials.substr(colon + 1));
  }
  rest.remove_prefix(at + 1);
}

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

}  // namespace

Endpoint parse_endpoint(std::string_view url, std::string_view setting) {
  const bool secure = url.starts_with("https://");
  if (!secure && !url.starts_with("http://")) {
    fail(Fault::kConfig,
         "{}: walferry uses ClickHouse's HTTP interface; write http://HOST:8123 or "
         "https://HOST:8443",
         setting);
  }
  const std::string scheme = secure ? "https://" : "http://";
  std::string_view rest = url.substr(scheme.size());
  Endpoint endpoint;
  take_credentials(rest, setting, endpoint);
  if (rest.find_first_of("?#") != std::string_view::npos) {
    fail(Fault::kConfig, "{}: the URL takes no parameters; write {}USER:PASSWORD@HOST:PORT",
         setting, scheme);
  }

  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  const CURLUcode result =
      curl_url_set(parsed.get(), CURLUPART_URL, (scheme + std::string(rest)).c_str(), 0);
  if (result != CURLUE_OK) {
    fail(Fault::kConfig, "{}: not a valid URL ({}); write {}USER:PASSWORD@HOST:PORT", setting,
         curl_url_strerror(result), scheme);
  }
  const std::string host = part_of(parsed.get(), CURLUPART_HOST);
  std::string port = part_of(parsed.get(), CURLUPART_PORT);
  if (port.empty()) port = secure ? "8443" : "8123";
  endpoint.address = scheme + host + ":" + port;
  endpoint.path = part_of(parsed.get(), CURLUPART_PATH);
  endpoint.loopback = is_loopback(host);
  return endpoint;
}

std::string percent_encode(std::string_view text) {
  if (text.empty()) return {};
  return CurlText(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free)
      .get();
}

}  // namespace walferry::clickhouse
