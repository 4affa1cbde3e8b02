#include "base/spool_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"

namespace walferry {

SpoolFile::~SpoolFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void SpoolFile::report(const char* action) const {
  fail(Fault::kTransient,
       "cannot {} a spool file in {}: {}; make room there, or set stream.spool_directory", action,
       directory_, std::generic_category().message(errno));
}

void SpoolFile::write(std::uint64_t offset, std::string_view bytes) {
  if (descriptor_ < 0) {
    std::string path = directory_ + "/walferry-spool-XXXXXX";
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor_ < 0) report("create");
    unlink(path.c_str());
  }
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) report("write");
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::uint64_t>(written);
    size_ = std::max(size_, offset);
  }
}

std::size_t SpoolFile::read(std::uint64_t offset, std::span<char> into) const {
  std::size_t filled = 0;
  while (filled < into.size() && offset + filled < size_) {
    const ssize_t got = pread(descriptor_, into.data() + filled, into.size() - filled,
                              static_cast<off_t>(offset + filled));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) report("read");
    filled += static_cast<std::size_t>(got);
  }
  return filled;
}

}  // namespace walferry
