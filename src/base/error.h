#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace walferry {

// Who has to act. Each connector decides this where the fault is first seen.
enum class Fault : std::uint8_t {
  kConfig,     // The user: a setting, a credential or a server's setup is wrong.
  kTransient,  // Nobody: a server is away or overloaded, and the same call can succeed later.
  kRejected,   // The owner of one table: the server is well but refuses this statement or row.
};

// The message names the place, the cause and the fix, and never holds a secret.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  [[nodiscard]] Fault fault() const { return fault_; }
  // Whether the same statement or rows are known to fail for good, so that waiting is of no use.
  [[nodiscard]] bool is_final() const { return final_; }
  [[nodiscard]] Error as_final() const {
    Error error = *this;
    error.final_ = true;
    return error;
  }
  // For kTransient: the destination is well, but has yet to catch up with a table or a column that
  // it has made. It bounds the wait itself, and then gives another error.
  [[nodiscard]] bool is_premature() const { return premature_; }
  [[nodiscard]] Error as_premature(bool premature = true) const {
    Error error = *this;
    error.premature_ = premature;
    return error;
  }
  // For kRejected: a quota is spent, which may be one table's or that of them all.
  [[nodiscard]] bool is_spent_quota() const { return spent_quota_; }
  [[nodiscard]] Error as_spent_quota() const {
    Error error = *this;
    error.spent_quota_ = true;
    return error;
  }

 private:
  Fault fault_;
  bool final_ = false;
  bool premature_ = false;
  bool spent_quota_ = false;
};

// Any other exception, such as running out of memory, counts against the one table.
[[nodiscard]] inline Error as_error(const std::exception& exception) {
  const auto* error = dynamic_cast<const Error*>(&exception);
  return error != nullptr ? *error : Error(Fault::kRejected, exception.what());
}

template <typename... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fault, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace walferry
