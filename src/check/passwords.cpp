#include <algorithm>
#include <array>
#include <utility>

#include "check/starter.h"
#include "config/url.h"
#include "config/words.h"
#include "model/utf8.h"

namespace walferry::check {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

// Each parameter, and how its variable's name ends.
constexpr std::array<std::pair<std::string_view, const char*>, 5> kSecrets = {{
    {"password", "_PASSWORD"},
    {"sslpassword", "_SSLPASSWORD"},
    {"oauth_client_secret", "_OAUTH_CLIENT_SECRET"},
    {"scram_client_key", "_SCRAM_CLIENT_KEY"},
    {"scram_server_key", "_SCRAM_SERVER_KEY"},
}};

// The value at the start of a keyword string, with its quotes.
std::string_view take_keyword_value(std::string_view& text) {
  const bool quoted = text.starts_with('\'');
  std::size_t end = quoted ? 1 : 0;
  while (end < text.size() && (quoted ? text[end] != '\'' : !is_space(text[end]))) {
    end += text[end] == '\\' ? 2 : 1;
  }
  return take(text, quoted ? end + 1 : end);
}

// `hidden` gives the text for a parameter's name and value.
std::string hide_in_url(std::string_view url, const auto& hidden) {
  std::string text(take(url, url.find("://") + 3));
  const std::size_t login_end = url.find_first_of("@/");
  if (login_end != kNone && url[login_end] == '@') {
    std::string_view login = take(url, login_end);
    text += take(login, login.find(':'));
    text += take(login, 1);
    text += hidden("password", login);
  }
  text += take(url, url.find('?'));
  while (!url.empty()) {
    text += take(url, 1);
    std::string_view parameter = take(url, url.find('&'));
    const std::string_view key = take(parameter, parameter.find('='));
    (text += key) += take(parameter, 1);
    text += hidden(percent_decode(key), parameter);
  }
  return text;
}

std::string hide_in_keywords(std::string_view pairs, const auto& hidden) {
  std::string text;
  while (!pairs.empty()) {
    const std::string_view key = take(pairs, pairs.find('='));
    (text += key) += take(pairs, 1);
    while (!pairs.empty() && is_space(pairs.front())) text += take(pairs, 1);
    // A variable that stands for whole pairs may come before the keyword.
    const std::string_view words = trim(key);
    text += hidden(words.substr(words.find_last_of(" \t\n") + 1), take_keyword_value(pairs));
  }
  return text;
}

}  // namespace

// libpq and libcurl can neither read a URL that has variables in it nor say where each part was
// written, so this walks the text itself, by libpq's rules.
std::string without_passwords(std::string_view url, const std::string& prefix,
                              std::set<std::string>& variables) {
  const auto hidden = [&](std::string_view key, std::string_view value) {
    const auto* secret = std::ranges::find(kSecrets, key, [](const auto& s) { return s.first; });
    const bool is_variable = value.starts_with("${") && value.find('}') == value.size() - 1;
    if (secret == kSecrets.end() || value.empty() || is_variable) return std::string(value);
    return "${" + *variables.insert(prefix + secret->second).first + "}";
  };
  return url.find("://") < url.find('=') ? hide_in_url(url, hidden) : hide_in_keywords(url, hidden);
}

}  // namespace walferry::check
