#include "config/url.h"

#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <vector>

#include "base/error.h"
#include "config/words.h"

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

std::optional<std::uint16_t> parse_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  return error == std::errc() && end == text.end() ? std::optional(port) : std::nullopt;
}

std::string_view behind_scheme(std::string_view url) {
  return url.substr(url.find("://") + 3);
}

// Otherwise the rest of the password is read as a host or a database, and shows up in errors.
void check_login_ends_once(std::string_view text) {
  const std::size_t last = text.rfind('@');
  if (last != kNone && text.find_first_of("@/") != last) {
    fail(Fault::kConfig, "the URL has an @ out of place; {}", kEncodeAdvice);
  }
}

std::vector<std::string_view> keywords_of(const ConnectionOptions& options) {
  std::vector<std::string_view> keywords;
  for (const PQconninfoOption* o = options.get(); o != nullptr && o->keyword != nullptr; ++o) {
    keywords.emplace_back(o->keyword);
  }
  return keywords;
}

// libpq's own message quotes the text at fault, which can be the password.
[[noreturn]] void refuse_source_url(std::string_view message) {
  if (contains(message, "invalid connection option") ||
      contains(message, "invalid URI query parameter")) {
    const std::size_t open = message.find('"') + 1;
    const ConnectionOptions all(PQconninfoParse("", nullptr), PQconninfoFree);
    const auto meant =
        nearest_word(message.substr(open, message.rfind('"') - open), keywords_of(all));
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
    const std::string_view one = value.substr(0, value.find(','));
    if (!one.empty() && parse_port(trim(one)).value_or(0) == 0) {
      fail(Fault::kConfig, "its port is not a number from 1 to 65535; {}", kSourceForm);
    }
    value.remove_prefix(std::min(one.size() + 1, value.size()));
  }
}

}  // namespace

std::optional<HostPort> HostPort::parse(std::string_view text) {
  const bool bracketed = text.starts_with('[');
  const std::size_t end = text.find(bracketed ? ']' : ':');
  if (bracketed && end == kNone) return std::nullopt;
  HostPort address{std::string(bracketed ? text.substr(1, end - 1) : text.substr(0, end))};
  const auto is_host_part = [&](char c) {
    return is_letter(c) || is_digit(c) || c == '.' || c == '-' || c == '_' ||
           (bracketed && (c == ':' || c == '%'));
  };
  if (!std::ranges::all_of(address.host, is_host_part)) return std::nullopt;
  text.remove_prefix(address.host.size() + (bracketed ? 2 : 0));
  if (text.empty()) return address;
  address.port = text.starts_with(':') ? parse_port(text.substr(1)) : std::nullopt;
  return address.port ? std::optional(address) : std::nullopt;
}

std::string HostPort::text() const {
  const std::string name = contains(host, ":") ? "[" + host + "]" : host;
  return port ? fmt::format("{}:{}", name, *port) : name;
}

DestinationKind destination_kind(std::string_view url) {
  if (url.empty()) return DestinationKind::kLocal;
  return url.starts_with(kBigQueryScheme) ? DestinationKind::kBigQuery
                                          : DestinationKind::kClickHouse;
}

void check_http_url(std::string_view url) {
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    fail(Fault::kConfig, "it must start with http:// or https://");
  }
  if (std::ranges::any_of(url, is_space)) fail(Fault::kConfig, "the URL has a space; write it %20");
  const std::string_view rest = behind_scheme(url);
  std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  const std::size_t query = rest.find('?');
  const bool login_is_cut_short = !contains(rest.substr(std::min(query, rest.size())), "=");
  check_login_ends_once(rest.substr(0, query));
  if (contains(rest.substr(authority.size()), "@") && login_is_cut_short) {
    fail(Fault::kConfig, "the URL has an @ out of place; {}", kEncodeAdvice);
  }
  authority.remove_prefix(authority.find('@') + 1);
  const auto address = HostPort::parse(authority);
  if (!address || address->host.empty() || address->port == 0) {
    fail(Fault::kConfig,
         "the URL has no usable host and port; write it as https://user:password@host:8443");
  }
}

void check_destination_url(std::string_view url) {
  if (url.starts_with(kBigQueryScheme)) {
    std::string_view project = behind_scheme(url);
    if (project.ends_with('/')) project.remove_suffix(1);
    const auto is_project_part = [](char c) {
      return is_letter(c) || is_digit(c) || c == '-' || c == '_' || c == '.' || c == ':';
    };
    if (project.empty() || !std::ranges::all_of(project, is_project_part)) {
      fail(Fault::kConfig, "write it as bigquery://project; `database` chooses the dataset");
    }
  } else if (url.starts_with("http://") || url.starts_with("https://")) {
    check_http_url(url);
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
    const std::string_view rest = behind_scheme(url);
    check_login_ends_once(rest.substr(0, rest.find('?', rest.find_first_of("@/"))));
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
