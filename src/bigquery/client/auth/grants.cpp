#include "bigquery/client/auth/grants.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <ctime>
#include <filesystem>
#include <initializer_list>

#include "bigquery/client/auth/subject_token.h"
#include "config/url.h"
#include "config/words.h"

namespace walferry::bigquery {
namespace {

using nlohmann::json;

constexpr const char* kGoogleTokenUrl = "https://oauth2.googleapis.com/token";
constexpr const char* kBigQueryScope = "https://www.googleapis.com/auth/bigquery";
// For a token that only serves to get another.
constexpr const char* kCloudScope = "https://www.googleapis.com/auth/cloud-platform";

// Empty if there is none.
std::string credentials_path(const BigQueryConfig& config) {
  if (!config.credentials_file.empty()) return config.credentials_file;
  if (std::string path = environment("GOOGLE_APPLICATION_CREDENTIALS"); !path.empty()) return path;
  std::string folder = environment("CLOUDSDK_CONFIG");
  if (folder.empty()) folder = environment("HOME") + "/.config/gcloud";
  const std::string path = folder + "/application_default_credentials.json";
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? path : "";
}

// Entries with no value are left out.
HttpRequest form_to(std::string url,
                    std::initializer_list<std::pair<const char*, std::string>> entries) {
  HttpRequest request{"POST", std::move(url), {"Content-Type: application/x-www-form-urlencoded"}};
  for (const auto& [name, value] : entries) {
    if (value.empty()) continue;
    request.body +=
        fmt::format("{}{}={}", request.body.empty() ? "" : "&", name, percent_encode(value));
  }
  return request;
}

std::string sign_with_key(const CredentialsFile& file, std::string_view message) {
  const std::string pem = file.required("private_key");
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  // An empty passphrase keeps OpenSSL from asking the terminal for one.
  std::string passphrase;
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(input.get(), nullptr, nullptr, passphrase.data()), EVP_PKEY_free);
  if (!key || EVP_PKEY_is_a(key.get(), "RSA") != 1) file.refuse("has no usable RSA private_key");

  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  std::string signature(EVP_PKEY_get_size(key.get()), '\0');
  std::size_t size = signature.size();
  if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(message.data()), message.size()) != 1) {
    file.refuse("has a private_key that cannot sign");
  }
  return signature.substr(0, size);
}

// From an RFC 3339 time in UTC.
std::optional<std::int64_t> seconds_until(const std::string& time) {
  std::tm parts{};
  if (strptime(time.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return std::nullopt;
  return timegm(&parts) - std::time(nullptr);
}

// The way from each type of credentials to a token.
class Grants {
 public:
  Grants(TokenSearch search, std::string token_endpoint)
      : search_(std::move(search)), token_endpoint_(std::move(token_endpoint)) {}

  AccessToken of_metadata_server(const std::string& host) {
    return oauth_token(
        {"", std::string(kHowToLogIn)},
        {.method = "GET",
         .url = "http://" + host + "/computeMetadata/v1/instance/service-accounts/default/token",
         .headers = {"Metadata-Flavor: Google"},
         .direct = true,
         .connect_timeout = std::chrono::seconds(3)});
  }

  AccessToken of_file(const CredentialsFile& file) {
    if (file.text("type") != "impersonated_service_account") return own(file, kBigQueryScope);
    const std::string url = file.required("service_account_impersonation_url");
    json request{{"scope", json::array({kBigQueryScope})}, {"lifetime", "3600s"}};
    if (file.has("delegates")) request["delegates"] = delegates_in(file);
    const AccessToken source = own(file.part("source_credentials"), kCloudScope);
    return with_quota_project(file, impersonate(source, url, request));
  }

 private:
  // For the types that do not rest on other Google credentials.
  AccessToken own(const CredentialsFile& file, const char* scope) {
    const std::string type = file.required("type");
    if (type == "external_account") return with_quota_project(file, federated(file, scope));
    HttpRequest request;
    if (type == "service_account") {
      request =
          form_to(oauth_url(file), {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                                    {"assertion", assertion(file, scope)}});
    } else if (type == "authorized_user") {
      request = form_to(oauth_url(file),
                        {{"grant_type", "refresh_token"},
                         {"client_id", file.required("client_id")},
                         {"client_secret", search_.secret(file.required("client_secret"))},
                         {"refresh_token", search_.secret(file.required("refresh_token"))}});
    } else if (type == "external_account_authorized_user") {
      request = form_to(file.required("token_url"),
                        {{"grant_type", "refresh_token"},
                         {"refresh_token", search_.secret(file.required("refresh_token"))}});
      add_client(file, request);
    } else {
      file.refuse(fmt::format(
          "has a {} that walferry does not support; it takes service_account, authorized_user, "
          "external_account, external_account_authorized_user, and an impersonated_service_account "
          "whose source is one of those",
          file.named("type")));
    }
    return with_quota_project(file, oauth_token({"", std::string(kHowToLogIn)}, request));
  }

  // Workload or workforce identity federation.
  AccessToken federated(const CredentialsFile& file, const char* scope) {
    const std::string audience = file.required("audience");
    const std::string type = file.required("subject_token_type");
    const std::string account_url = file.text("service_account_impersonation_url");
    const std::int64_t lifetime = file.has("service_account_impersonation")
                                      ? file.part("service_account_impersonation")
                                            .number("token_lifetime_seconds", 3600, 600, 43'200)
                                      : 3600;
    // A client brings its own project.
    const std::string project =
        file.has("client_id") ? "" : file.text("workforce_pool_user_project");
    HttpRequest request =
        form_to(file.text("token_url", "https://sts.googleapis.com/v1/token"),
                {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                 {"audience", audience},
                 {"scope", account_url.empty() ? scope : kCloudScope},
                 {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
                 {"subject_token_type", type},
                 {"subject_token", subject_token(file, search_)},
                 {"options", project.empty() ? "" : json{{"userProject", project}}.dump()}});
    add_client(file, request);
    AccessToken token = oauth_token(
        {"the token exchange",
         "check the audience, and that the pool's provider trusts the subject token's issuer"},
        request);
    if (account_url.empty()) return token;
    return impersonate(
        token, account_url,
        {{"scope", json::array({scope})}, {"lifetime", fmt::format("{}s", lifetime)}});
  }

  AccessToken impersonate(const AccessToken& source, const std::string& url, const json& body) {
    const std::string account = search_.quote(impersonated_account(url));
    const TokenSearch::Step step{
        "acting as " + account,
        "enable iamcredentials.googleapis.com, and on that account grant the caller "
        "roles/iam.serviceAccountTokenCreator, or a federated one roles/iam.workloadIdentityUser"};
    HttpRequest request{
        "POST",
        url,
        {"Content-Type: application/json", "Authorization: Bearer " + source.identity.token},
        body.dump()};
    if (!source.identity.quota_project.empty()) {
      request.headers.push_back("x-goog-user-project: " + source.identity.quota_project);
    }
    const json reply = parse_quietly(search_.ask(step, request));
    return checked(step, text_in(reply, "accessToken"),
                   seconds_until(text_in(reply, "expireTime")));
  }

  AccessToken oauth_token(const TokenSearch::Step& step, const HttpRequest& request) {
    const json reply = parse_quietly(search_.ask(step, request));
    return checked(step, text_in(reply, "access_token"), integer_in(reply, "expires_in"));
  }

  AccessToken checked(const TokenSearch::Step& step, const std::string& token,
                      std::optional<std::int64_t> seconds) {
    if (token.empty() || !is_word(token) || !seconds) {
      search_.give_up(step, "the reply has no token with a lifetime");
    }
    return {{search_.secret(token)},
            std::chrono::seconds(std::clamp<std::int64_t>(*seconds, 1, 86'400))};
  }

  std::string assertion(const CredentialsFile& file, const char* scope) {
    const std::time_t now = std::time(nullptr);
    const json header{{"alg", "RS256"}, {"typ", "JWT"}, {"kid", file.required("private_key_id")}};
    const json claims{{"iss", file.required("client_email")},
                      {"scope", scope},
                      {"aud", kGoogleTokenUrl},
                      {"iat", now},
                      {"exp", now + 3600}};
    const std::string message =
        absl::WebSafeBase64Escape(header.dump()) + "." + absl::WebSafeBase64Escape(claims.dump());
    return search_.secret(message + "." + absl::WebSafeBase64Escape(sign_with_key(file, message)));
  }

  void add_client(const CredentialsFile& file, HttpRequest& request) {
    request.user = file.text("client_id");
    request.password = search_.secret(file.text("client_secret"));
    // As the header has them.
    if (!request.user.empty()) {
      search_.secret(absl::Base64Escape(request.user + ":" + request.password));
    }
  }

  [[nodiscard]] std::string oauth_url(const CredentialsFile& file) const {
    return token_endpoint_.empty() ? file.text("token_uri", kGoogleTokenUrl) : token_endpoint_;
  }

  // The API takes only full names, and gcloud may write an address alone.
  static json delegates_in(const CredentialsFile& file) {
    const json& given = file.content().at("delegates");
    if (!given.is_array() || !std::all_of(given.begin(), given.end(),
                                          [](const json& name) { return name.is_string(); })) {
      file.refuse("has \"delegates\" that are not a list of service accounts");
    }
    json names = json::array();
    for (const json& entry : given) {
      const auto name = entry.get<std::string>();
      names.push_back(contains(name, "/") ? name : "projects/-/serviceAccounts/" + name);
    }
    return names;
  }

  static AccessToken with_quota_project(const CredentialsFile& file, AccessToken token) {
    token.identity.quota_project = file.text("quota_project_id");
    if (!is_word(token.identity.quota_project)) file.refuse("has a malformed quota_project_id");
    return token;
  }

  TokenSearch search_;
  std::string token_endpoint_;
};

}  // namespace

AccessToken obtain_token(const BigQueryConfig& config, HttpClient& http, bool worked_before) {
  const auto grants = [&](std::string origin) {
    return Grants({std::move(origin), http, worked_before}, config.token_endpoint);
  };
  if (const std::string path = credentials_path(config); !path.empty()) {
    return grants("the credentials in " + path).of_file(CredentialsFile(path));
  }
  std::string host = environment("GCE_METADATA_HOST");
  if (host.empty()) host = "metadata.google.internal";
  return grants("the metadata server at " + host).of_metadata_server(host);
}

}  // namespace walferry::bigquery
