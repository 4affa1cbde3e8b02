#include "check/starter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "config/url.h"
#include "config/words.h"
#include "model/utf8.h"
#include "observe/printable.h"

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

constexpr std::size_t kMostListed = 10;

// A TOML string in which variables are filled in.
std::string toml_string(std::string_view value) {
  std::string text = "\"";
  for (const char c : value) {
    if (static_cast<unsigned char>(c) < 0x20 || c == 0x7f) {
      text += fmt::format("\\u{:04X}", static_cast<int>(c));
      continue;
    }
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return text + '"';
}

// One in which they are not.
std::string literal(std::string value) {
  for (auto at = value.find("${"); at != std::string::npos; at = value.find("${", at + 3)) {
    value.insert(at, "$");
  }
  return toml_string(value);
}

std::string toml_key(const std::string& name) {
  return std::ranges::all_of(name, is_bare) ? name : toml_string(name);
}

std::string pattern_list(const std::vector<TablePattern>& patterns) {
  std::vector<std::string> texts;
  texts.reserve(patterns.size());
  for (const TablePattern& pattern : patterns) texts.push_back(literal(pattern.text()));
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

std::string variable_prefix(const std::string& source, std::set<std::string>& taken) {
  std::string prefix = is_digit(source.front()) ? "_" : "";
  for (const char c : lower_case(source)) {
    prefix += is_letter(c) ? static_cast<char>(c - 'a' + 'A') : (is_digit(c) ? c : '_');
  }
  while (!taken.insert(prefix).second) prefix += '_';
  return prefix;
}

std::string choice_of_tables(const Survey& survey) {
  const SourceConfig& source = survey.setup.source;
  const auto& desired = survey.selection.desired;
  std::string text =
      fmt::format("# Tables to copy: {} at present. New ones are picked up.\n", desired.size());
  if (!source.publication.empty()) text += "publication = " + literal(source.publication) + "\n";
  if (!source.tables.empty()) {
    text += "tables = " + pattern_list(source.tables) + "\n";
  } else if (!desired.empty()) {
    text += "# tables = " + pattern_list({TablePattern::of(desired.begin()->second.source_table)}) +
            "  # Only these; \"app.*\" is a whole schema.\n";
  }

  // A run refuses to start with a table that it would have to get wrong.
  std::vector<TablePattern> excluded = source.exclude_tables;
  std::size_t listed = 0;
  for (const Refusal& refusal : survey.selection.refused) {
    if (!refusal.skipped) excluded.push_back(TablePattern::of(refusal.table));
    if (++listed <= kMostListed) text += "# " + observe::printable(describe(refusal)) + "\n";
  }
  if (listed > kMostListed) text += fmt::format("# And {} more.\n", listed - kMostListed);
  if (!excluded.empty()) text += "exclude_tables = " + pattern_list(excluded) + "\n";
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

Starter write_starter(const ConfigFlags& flags, const Config& config, const Preflight& survey) {
  Starter starter;
  std::string& text = starter.text;
  text = fmt::format(
      "# `walferry check` lists what is left to set up, and `walferry run` starts.\n"
      "# ${{NAME}} is filled in from the environment.\n\n"
      "name = {}  # Slots and publications are called walferry_<name>_<source>.\n"
      "{}listen = {}  # The page, /metrics, /healthz and /readyz.\n\n"
      "[destination]\n",
      literal(config.name), flags.listen.empty() ? "# " : "",
      toml_string(flags.listen.empty() ? Config().listen : flags.listen));
  if (flags.destination.empty()) {
    text +=
        "# With no url, walferry starts a ClickHouse of its own.\n"
        "# url = \"https://loader:${CLICKHOUSE_PASSWORD}@ch.example.com:8443\""
        "  # Or bigquery://project\n";
  } else {
    text += fmt::format("url = {}\n", toml_string(without_passwords(flags.destination, "CLICKHOUSE",
                                                                    starter.variables)));
  }
  text += "# sync_interval = \"auto\"  # Or \"10s\", for fewer and larger writes.\n";
  if (!flags.data.empty()) text += "\n[local]\ndata = " + literal(config.local.data) + "\n";

  std::set<std::string> prefixes = {"CLICKHOUSE"};
  for (std::size_t at = 0; at < survey.sources.size(); ++at) {
    const std::string& name = survey.sources[at].setup.source.name;
    const std::string url =
        without_passwords(flags.sources.at(at), variable_prefix(name, prefixes), starter.variables);
    text += fmt::format(
        "\n[sources.{}]\nurl = {}\n{}"
        "# history = \"30d\"  # Keep every version, for the views _history, _as_of and _snapshot.\n"
        "# max_retained_wal = \"50GB\"  # Past this, give up the slot to protect the source.\n",
        toml_key(name), toml_string(url), choice_of_tables(survey.sources[at]));
  }
  return starter;
}

}  // namespace walferry::check
