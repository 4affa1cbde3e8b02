#include "bigquery/client/credentials.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "config/url.h"
#include "config/words.h"

namespace walferry::bigquery {
namespace {

using nlohmann::json;

constexpr const char* kGoogleTokenUrl = "https://oauth2.googleapis.com/token";
constexpr const char* kScope = "https://www.googleapis.com/auth/bigquery";
constexpr std::size_t kFileLimit = 64 << 10;
// The metadata server may hand out its cached token until four minutes remain.
constexpr std::chrono::milliseconds kRefreshMargin = std::chrono::seconds(225);
constexpr std::chrono::seconds kRefreshRetry{10};
constexpr const char* kHowToLogIn =
    "set credentials_file or GOOGLE_APPLICATION_CREDENTIALS to a service account's key, or run "
    "`gcloud auth application-default login`";

// One way to ask for a token.
struct Grant {
  std::string origin;  // For messages.
  HttpRequest request;
  std::string quota_project;
};

std::string text_in(const json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

// Whether it can stand in a header.
bool is_word(std::string_view text) {
  return std::ranges::all_of(text, [](char each) { return each > ' ' && each <= '~'; });
}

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

class CredentialsFile {
 public:
  explicit CredentialsFile(std::string path) : path_(std::move(path)) {
    std::ifstream file(path_);
    std::string text(kFileLimit, '\0');
    text.resize(file.read(text.data(), kFileLimit).gcount());
    if (!file.is_open()) refuse("cannot be read");
    // The parser's own message could quote a secret.
    content_ = json::parse(text, nullptr, false);
    if (!content_.is_object()) refuse("is not a JSON object of at most 64 KiB");
  }

  [[nodiscard]] Grant grant(const std::string& token_endpoint) const {
    const std::string type = required("type");
    if (type != "service_account" && type != "authorized_user") {
      refuse("is neither a service account's key nor a user's login");
    }
    std::string url = token_endpoint.empty() ? text_in(content_, "token_uri") : token_endpoint;
    if (url.empty()) url = kGoogleTokenUrl;
    const std::string quota_project = text_in(content_, "quota_project_id");
    if (!is_word(quota_project)) refuse("has a malformed quota_project_id");
    return {"the credentials in " + path_,
            {"POST",
             url,
             {"Content-Type: application/x-www-form-urlencoded"},
             type == "service_account" ? assertion_form() : refresh_form()},
            quota_project};
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    fail(Fault::kConfig, "the Google credentials file {} {}; {}", path_, why, kHowToLogIn);
  }

  [[nodiscard]] std::string required(const char* key) const {
    std::string value = text_in(content_, key);
    if (value.empty()) refuse(fmt::format("has no \"{}\"", key));
    return value;
  }

  [[nodiscard]] std::string refresh_form() const {
    std::string form = "grant_type=refresh_token";
    for (const char* key : {"client_id", "client_secret", "refresh_token"}) {
      form += fmt::format("&{}={}", key, percent_encode(required(key)));
    }
    return form;
  }

  [[nodiscard]] std::string assertion_form() const {
    const std::time_t now = std::time(nullptr);
    const json header{{"alg", "RS256"}, {"typ", "JWT"}, {"kid", required("private_key_id")}};
    const json claims{{"iss", required("client_email")},
                      {"scope", kScope},
                      {"aud", kGoogleTokenUrl},
                      {"iat", now},
                      {"exp", now + 3600}};
    const std::string message =
        absl::WebSafeBase64Escape(header.dump()) + "." + absl::WebSafeBase64Escape(claims.dump());
    return fmt::format("grant_type={}&assertion={}.{}",
                       percent_encode("urn:ietf:params:oauth:grant-type:jwt-bearer"), message,
                       absl::WebSafeBase64Escape(sign(message)));
  }

  [[nodiscard]] std::string sign(std::string_view message) const {
    const std::string pem = required("private_key");
    const std::unique_ptr<BIO, decltype(&BIO_free)> input(
        BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
    // An empty passphrase keeps OpenSSL from asking the terminal for one.
    std::string passphrase;
    const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
        PEM_read_bio_PrivateKey(input.get(), nullptr, nullptr, passphrase.data()), EVP_PKEY_free);
    if (!key || EVP_PKEY_is_a(key.get(), "RSA") != 1) refuse("has no usable RSA private_key");

    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                          EVP_MD_CTX_free);
    std::string signature(EVP_PKEY_get_size(key.get()), '\0');
    std::size_t size = signature.size();
    if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
        EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                       reinterpret_cast<const unsigned char*>(message.data()),
                       message.size()) != 1) {
      refuse("has a private_key that cannot sign");
    }
    return signature.substr(0, size);
  }

  std::string path_;
  json content_;
};

Grant metadata_grant() {
  std::string host = environment("GCE_METADATA_HOST");
  if (host.empty()) host = "metadata.google.internal";
  return {"the metadata server at " + host,
          {.method = "GET",
           .url = "http://" + host + "/computeMetadata/v1/instance/service-accounts/default/token",
           .headers = {"Metadata-Flavor: Google"},
           .direct = true,
           .connect_timeout = std::chrono::seconds(3)}};
}

[[noreturn]] void fail_grant(const Grant& grant, const HttpReply& reply, bool worked_before) {
  std::string why = reply.error;
  if (reply.complete()) {
    // Only the error's code is repeated: the rest could echo the request.
    const std::string code = text_in(json::parse(reply.body, nullptr, false), "error");
    why = fmt::format("HTTP {}{}{}", reply.status, code.empty() ? "" : " ", code.substr(0, 64));
  }
  // Outside Google's cloud there is no metadata server to wait for.
  const bool absent = grant.request.direct && !reply.complete() && !worked_before;
  if (reply.transient() && !absent) {
    fail(Fault::kTransient, "could not get a Google token with {}: {}", grant.origin, why);
  }
  fail(Fault::kConfig, "could not get a Google token with {}: {}; {}", grant.origin, why,
       kHowToLogIn);
}

}  // namespace

Identity Credentials::identity() {
  const std::lock_guard lock(mutex_);
  if (Clock::now() < refresh_at_) return identity_;
  try {
    refresh();
  } catch (const Error& error) {
    if (Clock::now() >= expires_at_) throw;
    log::warn("{}; the present token serves for now", error.what());
    refresh_at_ = std::min(Clock::now() + kRefreshRetry, expires_at_);
  }
  return identity_;
}

void Credentials::refresh() {
  // The file is read each time, so a rotated key needs no restart.
  const std::string path = credentials_path(config_);
  const Grant grant =
      path.empty() ? metadata_grant() : CredentialsFile(path).grant(config_.token_endpoint);
  // The metadata server can be silent in a pod's first seconds.
  const bool worked_before = !identity_.token.empty();
  const auto patience =
      grant.request.direct && !worked_before ? 3 * kBriefPatience : kBriefPatience;
  const Clock::time_point asked = Clock::now();
  HttpReply reply = http_.send(grant.request);
  for (Backoff backoff = kCallBackoff;
       reply.transient() && Clock::now() < asked + patience && backoff.pause(patience);) {
    reply = http_.send(grant.request);
  }

  const json body = json::parse(reply.body, nullptr, false);
  const std::string token = text_in(body, "access_token");
  const auto seconds = body.find("expires_in");
  if (!reply.ok() || token.empty() || !is_word(token) || seconds == body.end() ||
      !seconds->is_number_integer()) {
    fail_grant(grant, reply, worked_before);
  }
  const std::chrono::milliseconds lifetime =
      std::chrono::seconds(std::clamp<std::int64_t>(*seconds, 1, 86'400));
  identity_ = {token, grant.quota_project};
  expires_at_ = asked + lifetime;
  refresh_at_ = expires_at_ - std::min(kRefreshMargin, lifetime / 2);
}

}  // namespace walferry::bigquery
