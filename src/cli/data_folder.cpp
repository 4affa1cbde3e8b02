#include "cli/data_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace walferry::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = "walferry.lock";
// A server that was killed a moment ago holds the lock until the kernel has freed its memory.
constexpr int kLockAttempts = 40;
constexpr std::chrono::milliseconds kLockPause{50};

}  // namespace

Descriptor lock_data_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  Descriptor lock(
      error ? -1
            : open((folder / kLockFile).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (lock.number() < 0) {
    fail(Fault::kConfig, "cannot keep data in {}: {}; choose another folder with --data",
         folder.string(), error ? error.message() : last_system_error());
  }
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    if (flock(lock.number(), LOCK_EX | LOCK_NB) == 0 && ftruncate(lock.number(), 0) == 0)
      return lock;
    std::this_thread::sleep_for(kLockPause);
  }
  fail(Fault::kConfig,
       "another walferry is using the data folder {}; stop it, or choose another folder with "
       "--data",
       folder.string());
}

void announce_url(const Descriptor& lock, const std::string& url) {
  if (pwrite(lock.number(), url.data(), url.size(), 0) < 0) {
    fail(Fault::kTransient, "cannot write in the data folder: {}", last_system_error());
  }
}

std::optional<std::string> announced_url(const fs::path& folder) {
  const Descriptor lock(open((folder / kLockFile).c_str(), O_RDONLY | O_CLOEXEC));
  if (lock.number() < 0 || flock(lock.number(), LOCK_SH | LOCK_NB) == 0) return std::nullopt;
  std::string url;
  std::ifstream(folder / kLockFile) >> url;
  return url.empty() ? std::nullopt : std::optional(url);
}

}  // namespace walferry::cli
