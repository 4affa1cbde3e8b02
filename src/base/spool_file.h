#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace walferry {

// A file that is made at the first write. It has no name, so a crash leaves nothing behind. A full
// disk is a kTransient Error.
class SpoolFile {
 public:
  // `directory` must outlive it.
  explicit SpoolFile(const std::string& directory) : directory_(directory) {}
  ~SpoolFile();
  SpoolFile(const SpoolFile&) = delete;
  SpoolFile& operator=(const SpoolFile&) = delete;

  void write(std::uint64_t offset, std::string_view bytes);
  // Fills `into`, or as much of it as the file has from `offset`, and gives how much that is.
  std::size_t read(std::uint64_t offset, std::span<char> into) const;
  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  [[noreturn]] void report(const char* action) const;

  const std::string& directory_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

}  // namespace walferry
