#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace walferry::postgres {

// Unlike a message's words, these are the same in every language.
namespace sqlstate {
constexpr std::string_view kDataException = "22";  // A class: how its codes begin.
constexpr std::string_view kTransactionTimeout = "25P04";
constexpr std::string_view kInsufficientPrivilege = "42501";
constexpr std::string_view kUndefinedObject = "42704";
constexpr std::string_view kTooManyConnections = "53300";
constexpr std::string_view kLockNotAvailable = "55P03";
// The server is starting or shutting down.
constexpr std::string_view kCannotConnectNow = "57P03";
constexpr std::string_view kInternalError = "XX000";
}  // namespace sqlstate

// An error that the server has given a SQLSTATE.
class Refused : public Error {
 public:
  Refused(Fault fault, const std::string& message, std::string code)
      : Error(fault, message), code_(std::move(code)) {}

  [[nodiscard]] std::string_view code() const { return code_; }

 private:
  std::string code_;
};

// Empty if it has none.
[[nodiscard]] inline std::string_view code_of(const Error& error) {
  const auto* refused = dynamic_cast<const Refused*>(&error);
  return refused == nullptr ? std::string_view() : refused->code();
}

// For an error from a statement that handles hashed columns. If the server's words may quote a
// value, this throws the same error without them.
inline void throw_unquoted(const Error& error) {
  const std::string code(code_of(error));
  if (!code.starts_with(sqlstate::kDataException)) return;
  throw Refused(error.fault(),
                "PostgreSQL refuses a value with SQLSTATE " + code +
                    "; its words may quote a hashed column, so look them up in its log",
                code);
}

}  // namespace walferry::postgres
