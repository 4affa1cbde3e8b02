#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace walferry {

// The stream cannot go on from where the destination is. Only a reload of every table mends it.
class Gap : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    kMissed,  // Changes were skipped.
    kForked,  // The source's log went back, so its new LSNs may be lower than stored ones.
  };

  Gap(Kind kind, const std::string& reason) : std::runtime_error(reason), kind_(kind) {}
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace walferry
