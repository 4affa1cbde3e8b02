#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/spool_file.h"

namespace walferry {

// The memory that all spools share, and where they go beyond it.
struct SpoolSpace {
  std::size_t memory_limit = 0;
  std::string directory;
  std::atomic<std::size_t> memory_used{0};
};

// Records kept in order for later, in memory while there is room and then in a file.
class Spool {
 public:
  explicit Spool(SpoolSpace& space) : space_(space), file_(space.directory) {}
  ~Spool() { space_.memory_used -= accounted_; }
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;

  void append(std::uint64_t tag, std::string_view record);
  // Once, after the last `append`.
  void replay(const std::function<void(std::uint64_t, std::string_view)>& visit);

 private:
  void spill();

  SpoolSpace& space_;
  std::string buffer_;
  std::size_t accounted_ = 0;
  SpoolFile file_;
};

}  // namespace walferry
