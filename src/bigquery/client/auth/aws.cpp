// Who walferry is to AWS, found where Google's libraries look: in the environment, and then at
// EC2's metadata server.

#include <absl/strings/escaping.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <array>
#include <ctime>
#include <map>
#include <ranges>
#include <vector>

#include "bigquery/client/auth/subject_token.h"
#include "config/url.h"
#include "config/words.h"

namespace walferry::bigquery {
namespace {

struct AwsKey {
  std::string id;
  std::string secret;
  std::string session;
};

class AwsMetadata {
 public:
  AwsMetadata(const CredentialsFile& source, TokenSearch& search)
      : source_(source), search_(search) {}

  [[nodiscard]] std::string region() {
    for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
      if (std::string value = environment(name); !value.empty()) return value;
    }
    // It gives the zone, as in us-east-2b.
    const std::string zone = get(source_.required("region_url"));
    return zone.substr(0, zone.size() - 1);
  }

  [[nodiscard]] AwsKey key() {
    AwsKey key{environment("AWS_ACCESS_KEY_ID"), environment("AWS_SECRET_ACCESS_KEY"),
               environment("AWS_SESSION_TOKEN")};
    if (key.id.empty() || key.secret.empty()) {
      std::string url = source_.required("url");
      const std::string role = get(url);
      if (!url.ends_with('/')) url += '/';
      const nlohmann::json found = parse_quietly(get(url + role));
      key = {text_in(found, "AccessKeyId"), text_in(found, "SecretAccessKey"),
             text_in(found, "Token")};
    }
    if (key.id.empty() || key.secret.empty()) search_.give_up(step_, "it has no key for its role");
    return {key.id, search_.secret(key.secret), search_.secret(key.session)};
  }

 private:
  std::string get(const std::string& url) {
    const std::string session_url = source_.text("imdsv2_session_token_url");
    if (headers_.empty() && !session_url.empty()) {
      const std::string session =
          search_.secret(send("PUT", session_url, {"X-aws-ec2-metadata-token-ttl-seconds: 300"}));
      if (!is_word(session)) search_.give_up(step_, "its session token is malformed");
      headers_.push_back("X-aws-ec2-metadata-token: " + session);
    }
    return send("GET", url, headers_);
  }

  std::string send(const char* method, const std::string& url, std::vector<std::string> headers) {
    const std::string body = search_.ask(step_, {.method = method,
                                                 .url = url,
                                                 .headers = std::move(headers),
                                                 .direct = true,
                                                 .connect_timeout = std::chrono::seconds(3)});
    if (trim(body).empty()) search_.give_up(step_, "its answer is empty");
    return std::string(trim(body));
  }

  const CredentialsFile& source_;
  TokenSearch& search_;
  const TokenSearch::Step step_{"AWS's metadata server",
                                "give the instance a role, and make the file with --enable-imdsv2 "
                                "if it requires that; or set "
                                "AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"};
  std::vector<std::string> headers_;
};

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string sha256_hex(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(bytes_of(text), text.size(), digest.data());
  return absl::BytesToHexString(std::string(digest.begin(), digest.end()));
}

std::string hmac_sha256(std::string_view key, std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text), text.size(),
       digest.data(), nullptr);
  return {digest.begin(), digest.end()};
}

// A POST with no body. libcurl signs only what it sends itself.
struct AwsRequest {
  std::string path;
  std::string query;
  // By their names in lower case.
  std::map<std::string, std::string> headers;

  // Signature Version 4.
  [[nodiscard]] std::string authorization(const AwsKey& key, const std::string& region) const {
    std::map<std::string, std::string> parameters;
    for (std::string_view rest = query; !rest.empty();) {
      std::string_view value = take_until(rest, "&");
      const std::string name = percent_encode(percent_decode(take_until(value, "=")));
      parameters[name] = fmt::format("{}={}", name, percent_encode(percent_decode(value)));
    }
    std::string lines;
    for (const auto& [name, value] : headers) lines += fmt::format("{}:{}\n", name, value);
    const std::string names = fmt::format("{}", fmt::join(headers | std::views::keys, ";"));
    const std::string canonical =
        fmt::format("POST\n{}\n{}\n{}\n{}\n{}", path.empty() ? "/" : path,
                    fmt::join(parameters | std::views::values, "&"), lines, names, sha256_hex(""));

    const std::string& time = headers.at("x-amz-date");
    const std::array<std::string, 4> parts{time.substr(0, 8), region, "sts", "aws4_request"};
    const std::string scope = fmt::format("{}", fmt::join(parts, "/"));
    std::string signer = "AWS4" + key.secret;
    for (const std::string& part : parts) signer = hmac_sha256(signer, part);
    const std::string signature = hmac_sha256(
        signer, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, sha256_hex(canonical)));
    return fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", key.id,
                       scope, names, absl::BytesToHexString(signature));
  }
};

}  // namespace

std::string aws_subject_token(const CredentialsFile& account, TokenSearch& search) {
  constexpr std::string_view kScheme = "https://";
  constexpr std::string_view kRegion = "{region}";
  const CredentialsFile source = account.part("credential_source");
  if (source.text("environment_id") != "aws1") {
    source.refuse(fmt::format("has another {} than aws1, the only one that walferry supports",
                              source.named("environment_id")));
  }
  std::string url = source.required("regional_cred_verification_url");
  if (!url.starts_with(kScheme)) {
    source.refuse(
        fmt::format("needs https for {}", source.named("regional_cred_verification_url")));
  }
  AwsMetadata metadata(source, search);
  const std::string region = metadata.region();
  const AwsKey key = metadata.key();
  if (const std::size_t at = url.find(kRegion); at != std::string::npos) {
    url.replace(at, kRegion.size(), region);
  }

  std::string_view query = std::string_view(url).substr(kScheme.size());
  const std::string_view place = take_until(query, "?");
  const std::string_view host = place.substr(0, place.find('/'));
  // With the audience under the signature, no other party can use the request as its own proof.
  AwsRequest request{
      std::string(place.substr(host.size())),
      std::string(query),
      {{"host", std::string(host)},
       {"x-amz-date", fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(std::time(nullptr)))},
       {"x-goog-cloud-target-resource", account.required("audience")}}};
  if (!key.session.empty()) request.headers["x-amz-security-token"] = key.session;
  const std::string authorization = request.authorization(key, region);
  search.secret(authorization.substr(authorization.rfind('=') + 1));
  request.headers["Authorization"] = authorization;

  nlohmann::json token{{"url", url}, {"method", "POST"}};
  for (const auto& [name, value] : request.headers) {
    token["headers"].push_back({{"key", name}, {"value", value}});
  }
  return percent_encode(token.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace walferry::bigquery
