#pragma once

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace walferry::bigquery {

constexpr std::string_view kHowToLogIn =
    "set credentials_file or GOOGLE_APPLICATION_CREDENTIALS to a service account's key or a "
    "workload identity's configuration, or run `gcloud auth application-default login`";

// No object if it is malformed. The parser's own message could quote a secret.
[[nodiscard]] inline nlohmann::json parse_quietly(std::string_view text) {
  return nlohmann::json::parse(text, nullptr, false);
}

// Empty if there is no such text.
[[nodiscard]] inline std::string text_in(const nlohmann::json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

[[nodiscard]] inline std::optional<std::int64_t> integer_in(const nlohmann::json& object,
                                                            const std::string& key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_number_integer()) return std::nullopt;
  return found->get<std::int64_t>();
}

// Whether it can stand in a header.
[[nodiscard]] inline bool is_word(std::string_view text) {
  return std::ranges::all_of(text, [](char each) { return each > ' ' && each <= '~'; });
}

// None if it cannot be read, or has more than 256 KiB, which is room for a SAML assertion.
[[nodiscard]] inline std::optional<std::string> read_small_file(const std::string& path) {
  constexpr std::streamsize kLimit = 256 << 10;
  std::ifstream file(path);
  std::string text(kLimit + 1, '\0');
  text.resize(file.read(text.data(), kLimit + 1).gcount());
  if (!file.is_open() || file.bad() || std::ssize(text) > kLimit) return std::nullopt;
  return text;
}

// A file of Google credentials, or an object in one. Its errors are kConfig, and quote no value.
class CredentialsFile {
 public:
  explicit CredentialsFile(std::string path) : path_(std::move(path)) {
    const std::optional<std::string> text = read_small_file(path_);
    if (!text) refuse("cannot be read, or is over 256 KiB");
    whole_ = std::make_shared<const nlohmann::json>(parse_quietly(*text));
    content_ = whole_.get();
    if (!content_->is_object()) refuse("is not a JSON object");
  }

  [[nodiscard]] const nlohmann::json& content() const { return *content_; }
  [[nodiscard]] bool has(const char* key) const {
    return content_->contains(key) && !content_->at(key).is_null();
  }
  [[nodiscard]] std::string text(const char* key, std::string_view otherwise = {}) const {
    std::string value = text_in(*content_, key);
    return value.empty() ? std::string(otherwise) : value;
  }
  [[nodiscard]] std::string required(const char* key) const {
    std::string value = text(key);
    if (value.empty()) refuse(fmt::format("has no {}", named(key)));
    return value;
  }
  [[nodiscard]] std::int64_t number(const char* key, std::int64_t usual, std::int64_t least,
                                    std::int64_t most) const {
    const std::int64_t value = has(key) ? integer_in(*content_, key).value_or(-1) : usual;
    if (value < least || value > most) {
      refuse(fmt::format("needs a whole number from {} to {} for {}", least, most, named(key)));
    }
    return value;
  }
  [[nodiscard]] CredentialsFile part(const char* key) const {
    if (!has(key) || !content_->at(key).is_object()) {
      refuse(fmt::format("has no object {}", named(key)));
    }
    CredentialsFile inner = *this;
    inner.content_ = &content_->at(key);
    inner.place_ += fmt::format("{}.", key);
    return inner;
  }

  // The key in quotes, after those of the objects that it is in.
  [[nodiscard]] std::string named(const char* key) const {
    return fmt::format("\"{}{}\"", place_, key);
  }
  [[noreturn]] void refuse(std::string_view why, std::string_view advice = kHowToLogIn) const {
    fail(Fault::kConfig, "the Google credentials file {} {}; {}", path_, why, advice);
  }

 private:
  std::string path_;
  std::string place_;
  std::shared_ptr<const nlohmann::json> whole_;
  const nlohmann::json* content_ = nullptr;
};

}  // namespace walferry::bigquery
