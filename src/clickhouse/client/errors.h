#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace walferry::clickhouse {

// The server's error codes that some caller acts on.
constexpr int kBadArguments = 36;
constexpr int kIllegalColumn = 44;
constexpr int kNotImplemented = 48;
constexpr int kUnknownTable = 60;
constexpr int kSyntaxError = 62;
constexpr int kUnknownDatabase = 81;
constexpr int kNotConfigured = 139;
constexpr int kTimeoutExceeded = 159;
constexpr int kTableIsReadOnly = 242;
constexpr int kTooFewLiveReplicas = 285;
constexpr int kUnknownStatusOfInsert = 319;
constexpr int kAccessDenied = 497;

class ServerError : public Error {
 public:
  ServerError(Fault fault, const std::string& message, int code)
      : Error(fault, message), code_(code) {}
  ServerError(const Error& error, int code) : Error(error), code_(code) {}

  // ClickHouse's error code; 0 if the answer had none.
  [[nodiscard]] int code() const { return code_; }
  // Whether the table or its database is not there.
  [[nodiscard]] bool missing() const { return code_ == kUnknownTable || code_ == kUnknownDatabase; }
  // For a code that has several causes.
  [[nodiscard]] bool says(int code, std::string_view words) const {
    return code_ == code && std::string_view(what()).find(words) != std::string_view::npos;
  }

 private:
  int code_;
};

// An answer that is no success.
struct Refusal {
  long status = 0;
  int code = 0;  // From the X-ClickHouse-Exception-Code header, if there was one.
  // The body, or its end where the server failed after it had begun to send results.
  std::string_view body;
  // What was refused, if it was DDL.
  std::string_view statement;
};

[[nodiscard]] bool holds_exception(std::string_view body);

// The one place where ClickHouse's answers become faults.
[[nodiscard]] ServerError classify(const Refusal& refusal, std::string_view address);

}  // namespace walferry::clickhouse
