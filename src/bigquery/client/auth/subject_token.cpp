#include "bigquery/client/auth/subject_token.h"

#include <ctime>
#include <vector>

#include "base/program.h"
#include "config/url.h"
#include "config/words.h"

namespace walferry::bigquery {
namespace {

constexpr const char* kAllowPrograms = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES";
constexpr std::string_view kTokenTypes = "urn:ietf:params:oauth:token-type:";

// The name of the JSON field that has the token; empty if the token is all of the text.
std::string token_field(const CredentialsFile& source) {
  if (!source.has("format")) return {};
  const CredentialsFile format = source.part("format");
  const std::string type = format.text("type", "text");
  if (type == "json") return format.required("subject_token_field_name");
  if (type != "text") format.refuse(fmt::format("needs text or json for {}", format.named("type")));
  return {};
}

std::string token_within(const std::string& text, const std::string& field,
                         const TokenSearch::Step& step, TokenSearch& search) {
  std::string token = field.empty() ? std::string(trim(text)) : text_in(parse_quietly(text), field);
  if (token.empty()) {
    search.give_up(
        step, field.empty() ? "it is empty" : fmt::format("it is not JSON with \"{}\"", field));
  }
  return search.secret(std::move(token));
}

std::string token_from_file(const CredentialsFile& source, TokenSearch& search) {
  const std::string field = token_field(source);
  const std::string path = source.required("file");
  const TokenSearch::Step step{"the subject token in " + path, "check " + source.named("file")};
  const std::optional<std::string> text = read_small_file(path);
  if (!text) search.give_up(step, "it cannot be read, or is over 256 KiB");
  return token_within(*text, field, step, search);
}

// The URL's parameters and the headers may be secrets.
std::string token_from_url(const CredentialsFile& source, TokenSearch& search) {
  const std::string field = token_field(source);
  HttpRequest request{"GET", source.required("url")};
  // As on Azure. A proxy would reach its own machine's metadata server.
  request.direct = request.url.starts_with("http://169.254.");
  if (const std::size_t query = request.url.find('?'); query != std::string::npos) {
    search.secret(request.url.substr(query + 1));
  }
  if (source.has("headers")) {
    const CredentialsFile headers = source.part("headers");
    for (const auto& header : headers.content().items()) {
      const std::string value = text_in(headers.content(), header.key());
      const auto is_control = [](unsigned char each) { return each < ' '; };
      if (!header.value().is_string() || !is_word(header.key()) ||
          std::ranges::any_of(value, is_control)) {
        source.refuse(fmt::format("has a malformed entry in {}", source.named("headers")));
      }
      request.headers.push_back(fmt::format("{}: {}", header.key(), search.secret(value)));
    }
  }
  const TokenSearch::Step step{"the subject token's URL",
                               fmt::format("check {} and its headers", source.named("url"))};
  return token_within(search.ask(step, request), field, step, search);
}

struct ProgramAnswer {
  std::string token;
  // Why there is none.
  std::string fault;
  bool expires = false;
  // The fault is in the program's own words.
  bool explained = false;
};

ProgramAnswer read_answer(std::string_view text, TokenSearch& search) {
  const nlohmann::json answer = parse_quietly(text);
  const std::string oidc = search.secret(text_in(answer, "id_token"));
  const std::string saml = search.secret(text_in(answer, "saml_response"));
  if (integer_in(answer, "version") != 1 || !answer.contains("success")) {
    return {.fault = R"(its answer is not JSON with "version": 1 and "success")"};
  }
  if (answer.at("success") != true) {
    return {.fault = fmt::format("it answers {} ({})", search.quote(text_in(answer, "code")),
                                 search.quote(text_in(answer, "message"))),
            .explained = true};
  }
  const std::optional<std::int64_t> expiry = integer_in(answer, "expiration_time");
  if (expiry && *expiry <= std::time(nullptr)) return {.fault = "its token has expired"};
  const std::string type = text_in(answer, "token_type");
  const auto is = [&](std::string_view kind) {
    return type == fmt::format("{}{}", kTokenTypes, kind);
  };
  if (is("saml2") && !saml.empty()) return {saml, {}, expiry.has_value()};
  if ((is("jwt") || is("id_token")) && !oidc.empty()) return {oidc, {}, expiry.has_value()};
  return {.fault = R"(its answer has no "id_token" or "saml_response" that fits its "token_type")"};
}

// As Google's libraries have it, the command is split at spaces, with no shell and no quoting. Its
// arguments may be secrets.
std::string token_from_program(const CredentialsFile& account, const CredentialsFile& program,
                               TokenSearch& search) {
  const std::string command = program.required("command");
  const std::chrono::milliseconds timeout(program.number("timeout_millis", 30'000, 5'000, 120'000));
  if (environment(kAllowPrograms) != "1") {
    program.refuse("names a program to run",
                   fmt::format("if you trust the file, set {}=1", kAllowPrograms));
  }
  std::vector<std::string> variables{
      "GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE=" + account.required("audience"),
      "GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE=" + account.required("subject_token_type"),
      "GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE=0"};
  if (const std::string url = account.text("service_account_impersonation_url"); !url.empty()) {
    variables.push_back("GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL=" + impersonated_account(url));
  }
  // The program leaves its last answer there.
  if (const std::string kept = program.text("output_file"); !kept.empty()) {
    variables.push_back("GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE=" + kept);
    const ProgramAnswer last = read_answer(read_small_file(kept).value_or(""), search);
    if (last.expires) return last.token;
  }

  std::vector<std::string> words;
  for (std::string_view rest = command; !(rest = trim(rest)).empty();) {
    const std::string word(take_until(rest, " \t\n"));
    // A short one is a flag, and to withhold it would garble the program's message.
    words.push_back(words.empty() || word.size() < 8 ? word : search.secret(word));
  }
  if (words.empty()) program.refuse(fmt::format("has no {}", program.named("command")));
  const TokenSearch::Step step{"the program " + words.front(),
                               fmt::format("run {} by hand to see why", program.named("command"))};
  const ProgramResult result = run_program(words, variables, timeout);
  const ProgramAnswer answer = read_answer(result.output, search);
  if (!result.failure.empty() && !answer.explained) search.give_up(step, "it " + result.failure);
  if (!answer.fault.empty()) search.give_up(step, answer.fault);
  return answer.token;
}

}  // namespace

std::string subject_token(const CredentialsFile& account, TokenSearch& search) {
  const CredentialsFile source = account.part("credential_source");
  // It has a `url` too.
  if (source.has("environment_id")) return aws_subject_token(account, search);
  const int kinds = static_cast<int>(source.has("file")) + static_cast<int>(source.has("url")) +
                    static_cast<int>(source.has("executable"));
  if (kinds != 1) {
    source.refuse(source.has("certificate")
                      ? "has an X.509 certificate as its source, which walferry does not support"
                      : "does not have exactly one source of a subject token",
                  fmt::format("give {} a file, a url, an executable or AWS's environment_id",
                              account.named("credential_source")));
  }
  if (source.has("file")) return token_from_file(source, search);
  if (source.has("url")) return token_from_url(source, search);
  return token_from_program(account, source.part("executable"), search);
}

std::string impersonated_account(const std::string& url) {
  const std::string last = url.substr(url.rfind('/') + 1);
  return percent_decode(last.substr(0, last.find_first_of(":?")));
}

}  // namespace walferry::bigquery
