#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace walferry::postgres {

// The memory that all spools share, and where they go beyond it.
struct SpoolSpace {
  std::size_t memory_limit = 0;
  std::string directory;
  std::atomic<std::size_t> memory_used{0};
};

// Records kept in order for later. Its file has no name, so a crash leaves nothing behind. A full
// disk is a kTransient Error.
class Spool {
 public:
  explicit Spool(SpoolSpace& space) : space_(space) {}
  ~Spool();
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;

  void append(std::uint64_t tag, std::string_view record);
  // Once, after the last `append`.
  void replay(const std::function<void(std::uint64_t, std::string_view)>& visit);

 private:
  void write_to_file(std::string_view bytes);
  void spill();
  void account();
  [[noreturn]] void report(const char* action) const;

  SpoolSpace& space_;
  std::string buffer_;
  std::size_t accounted_ = 0;
  int file_ = -1;
  std::uint64_t file_size_ = 0;
};

}  // namespace walferry::postgres
