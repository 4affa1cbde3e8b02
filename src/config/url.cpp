#include "config/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/error.h"
#include "config/words.h"
#include "model/values.h"

namespace walferry {
namespace {

using namespace std::string_view_literals;
using ConnectionOptions = std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>;

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::string_view kBigQueryScheme = "bigquery://";
constexpr const char* kSourceForm =
    R"(write it as postgres://user@host:5432/database or "host=db dbname=shop")";
constexpr const char* kEncodeAdvice =
    "percent-encode special characters in the password (@ is %40, / is %2F, % is %25), or put it "
    "in with ${VARIABLE}";

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

class CurlUrl {
 public:
  explicit CurlUrl(const std::string& text)
      : valid_(curl_url_set(url_.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK) {}

  // Empty if the URL lacks it.
  [[nodiscard]] std::string part(CURLUPart which) const {
    char* found = nullptr;
    if (curl_url_get(url_.get(), which, &found, 0) != CURLUE_OK) return {};
    return CurlText(found, curl_free).get();
  }

  // None if the URL is not valid.
  [[nodiscard]] std::optional<HostPort> server() const {
    if (!valid_) return std::nullopt;
    std::string host = part(CURLUPART_HOST);
    if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
    if (const std::string zone = part(CURLUPART_ZONEID); !zone.empty()) host += "%" + zone;
    return HostPort{host, values::parse_number<std::uint16_t>(part(CURLUPART_PORT))};
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url_{curl_url(), curl_url_cleanup};
  bool valid_;
};

bool is_http(std::string_view url) {
  return url.starts_with("http://") || url.starts_with("https://");
}

// A parser ends the login at the first of `delimiters`. If a password has one of them unencoded,
// its rest would be read as a host or a database, and show up in errors.
void check_login_ends_once(std::string_view behind_scheme, const char* delimiters) {
  const std::size_t last = behind_scheme.rfind('@');
  if (last != kNone && behind_scheme.find_first_of(delimiters) != last) {
    fail(Fault::kConfig, "the URL has an @ out of place; {}", kEncodeAdvice);
  }
}

// libpq's own message quotes the text at fault, which can be the password.
[[noreturn]] void refuse_source_url(std::string_view message) {
  if (contains(message, "invalid connection option") ||
      contains(message, "invalid URI query parameter")) {
    const std::size_t open = message.find('"') + 1;
    const ConnectionOptions all(PQconninfoParse("", nullptr), PQconninfoFree);
    std::vector<std::string_view> known;
    for (const auto* o = all.get(); o != nullptr && o->keyword != nullptr; ++o)
      known.emplace_back(o->keyword);
    const auto meant = nearest_word(message.substr(open, message.rfind('"') - open), known);
    fail(Fault::kConfig, "it has a parameter that libpq does not know; {}",
         meant ? fmt::format("did you mean {}?", *meant) : "remove it");
  }
  if (contains(message, "percent-encoded")) {
    fail(Fault::kConfig, "the URL has a % that starts no code; {}", kEncodeAdvice);
  }
  fail(Fault::kConfig, "libpq cannot read it; {}", kSourceForm);
}

void check_source_option(std::string_view keyword, std::string_view value) {
  constexpr std::array kSslModes = {"disable"sv, "allow"sv,     "prefer"sv,
                                    "require"sv, "verify-ca"sv, "verify-full"sv};
  if (keyword == "sslmode" && std::ranges::find(kSslModes, value) == kSslModes.end()) {
    fail(Fault::kConfig, "its sslmode must be {}", join_words(kSslModes, "or"));
  }
  while (keyword == "port" && !value.empty()) {
    const std::string_view one = take_until(value, ",");
    if (!one.empty() && values::parse_number<std::uint16_t>(trim(one)).value_or(0) == 0) {
      fail(Fault::kConfig, "its port is not a number from 1 to 65535; {}", kSourceForm);
    }
  }
}

}  // namespace

std::optional<HostPort> HostPort::parse(std::string_view text) {
  if (text.find_first_of("@/?#") != kNone || text.ends_with(':')) return std::nullopt;
  // libcurl reads only whole URLs, and each needs a host.
  const bool has_host = !text.empty() && !text.starts_with(':');
  auto address = CurlUrl(fmt::format("http://{}{}", has_host ? "" : "any", text)).server();
  if (address && !has_host) address->host.clear();
  return address;
}

std::string HostPort::text() const {
  const std::string name = contains(host, ":") ? "[" + host + "]" : host;
  return port ? fmt::format("{}:{}", name, *port) : name;
}

bool HostPort::is_loopback() const {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == 127;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return lower_case(host) == "localhost";
}

HttpUrl HttpUrl::parse(std::string_view text) {
  if (!is_http(text)) fail(Fault::kConfig, "it must start with http:// or https://");
  if (std::ranges::any_of(text, is_space))
    fail(Fault::kConfig, "the URL has a space; write it %20");
  check_login_ends_once(text.substr(text.find("//") + 2), "@/?#");
  const CurlUrl url{std::string(text)};
  const std::optional<HostPort> server = url.server();
  if (!server || server->port == 0) {
    fail(Fault::kConfig,
         "the URL has no usable host and port; write it as https://user:password@host:8443");
  }
  return {.secure = text.starts_with("https"),
          .server = *server,
          .path = url.part(CURLUPART_PATH),
          .has_parameters = text.find_first_of("?#") != kNone,
          .user = percent_decode(url.part(CURLUPART_USER)),
          .password = percent_decode(url.part(CURLUPART_PASSWORD))};
}

std::string HttpUrl::origin() const {
  return (secure ? "https://" : "http://") + server.text();
}

// To libcurl, a length of 0 means that the text ends in a NUL.
std::string percent_encode(std::string_view text) {
  if (text.empty()) return {};
  return CurlText(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free)
      .get();
}

std::string percent_decode(std::string_view text) {
  if (text.empty()) return {};
  int size = 0;
  const CurlText decoded(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size), curl_free);
  return {decoded.get(), static_cast<std::size_t>(size)};
}

DestinationKind destination_kind(std::string_view url) {
  if (url.empty()) return DestinationKind::kLocal;
  return url.starts_with(kBigQueryScheme) ? DestinationKind::kBigQuery
                                          : DestinationKind::kClickHouse;
}

HttpUrl clickhouse_url(std::string_view url) {
  HttpUrl parsed = HttpUrl::parse(url);
  if (parsed.has_parameters) {
    fail(Fault::kConfig,
         "the URL takes no parameters; write it as https://user:password@host:8443");
  }
  if (!parsed.server.port) parsed.server.port = parsed.secure ? 8443 : 8123;
  if (parsed.user.empty() && !parsed.password.empty()) parsed.user = "default";
  return parsed;
}

// A project's id can hold a colon, as in example.com:shop, so it is no host that libcurl would
// read.
std::string bigquery_project(std::string_view url) {
  std::string project(url.starts_with(kBigQueryScheme) ? url.substr(kBigQueryScheme.size()) : "");
  if (project.ends_with('/')) project.pop_back();
  if (project.empty() ||
      project.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.:") != kNone) {
    fail(Fault::kConfig,
         "write it as bigquery://project, with the project's id; `database` chooses the dataset");
  }
  return project;
}

void check_destination_url(std::string_view url) {
  if (url.starts_with(kBigQueryScheme)) {
    bigquery_project(url);
  } else if (is_http(url)) {
    clickhouse_url(url);
  } else if (url.starts_with("clickhouse") || url.starts_with("tcp://")) {
    fail(Fault::kConfig,
         "walferry uses ClickHouse's HTTP interface, not its native protocol; write "
         "http://host:8123 or https://host:8443");
  } else {
    fail(Fault::kConfig,
         "it must be http://host:8123 or https://host:8443 for ClickHouse, or bigquery://project");
  }
}

void check_source_url(const std::string& url) {
  if (url.starts_with("postgres://") || url.starts_with("postgresql://")) {
    const std::string_view rest = std::string_view(url).substr(url.find("//") + 2);
    check_login_ends_once(rest.substr(0, rest.find('?', rest.find_first_of("@/"))), "@/");
  } else if (url.find('=') >= url.find("://")) {
    fail(Fault::kConfig, "it is not a PostgreSQL address; {}", kSourceForm);
  }
  char* raw_message = nullptr;
  const ConnectionOptions options(PQconninfoParse(url.c_str(), &raw_message), PQconninfoFree);
  const std::unique_ptr<char, decltype(&PQfreemem)> message(raw_message, PQfreemem);
  if (!options) refuse_source_url(message ? message.get() : "");
  for (const PQconninfoOption* o = options.get(); o->keyword != nullptr; ++o) {
    if (o->val != nullptr) check_source_option(o->keyword, o->val);
  }
}

std::string source_database(const std::string& url) {
  // libpq works out its defaults only on the way to a connection. An sslmode that it refuses stops
  // it just after that, before it touches the network.
  const std::array<const char*, 3> keywords = {"dbname", "sslmode", nullptr};
  const std::array<const char*, 3> values = {url.c_str(), "refused", nullptr};
  const std::unique_ptr<PGconn, decltype(&PQfinish)> connection(
      PQconnectStartParams(keywords.data(), values.data(), 1), PQfinish);
  const char* database = PQdb(connection.get());
  if (database == nullptr || *database == '\0') {
    fail(Fault::kConfig, "cannot tell which database it means ({}); {}",
         trim(PQerrorMessage(connection.get())), kSourceForm);
  }
  return database;
}

}  // namespace walferry
