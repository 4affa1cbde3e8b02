#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "http/client.h"

namespace walferry::bigquery {

// The steps of one try at getting a token. It keeps the secrets that they handle out of errors.
class TokenSearch {
 public:
  // Who is asked, or what is read, and what to do if that is refused. For messages.
  struct Step {
    std::string name;
    std::string advice;
  };

  // `origin` names the credentials.
  TokenSearch(std::string origin, HttpClient& http, bool worked_before)
      : origin_(std::move(origin)), http_(http), worked_before_(worked_before) {}

  // Gives it back. No later error will have it, or a part of it.
  std::string secret(std::string value);

  // The body of a reply that is a success. It rides out a hiccup.
  [[nodiscard]] std::string ask(const Step& step, const HttpRequest& request);
  // For a step that has failed on this machine. If it has worked before, that may well pass.
  [[noreturn]] void give_up(const Step& step, std::string_view why) const {
    stop(step, why, worked_before_);
  }
  // Another's words, made fit for a message.
  [[nodiscard]] std::string quote(std::string_view words) const;

 private:
  [[noreturn]] void stop(const Step& step, std::string_view why, bool may_pass) const;
  [[nodiscard]] std::string refusal_in(const HttpReply& reply) const;

  std::string origin_;
  HttpClient& http_;
  bool worked_before_;
  std::vector<std::string> secrets_;
};

}  // namespace walferry::bigquery
