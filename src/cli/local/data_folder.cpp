#include "cli/local/data_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "config/url.h"

namespace walferry::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = "walferry.lock";
// A server that was killed a moment ago holds the lock until the kernel has freed its memory.
constexpr int kLockAttempts = 40;
constexpr std::chrono::milliseconds kLockPause{50};
// Follows the URL in the lock, if the server asks for the password.
constexpr const char* kAsks = "password";
constexpr fs::perms kOthers = fs::perms::group_all | fs::perms::others_all;

bool has_any(const fs::path& path, fs::perms wanted) {
  return (fs::status(path).permissions() & wanted) != fs::perms::none;
}

// A folder that serves others too, such as /tmp or /srv, must not be taken from them.
bool is_for_walferry_alone(const fs::path& folder) {
  if (fs::is_empty(folder)) return true;
  return fs::exists(folder / kLockFile) && !has_any(folder, fs::perms::sticky_bit);
}

void make_private_folder(const fs::path& folder) {
  try {
    fs::create_directories(folder);
    if (!has_any(folder, kOthers)) return;
    if (!is_for_walferry_alone(folder)) {
      fail(Fault::kConfig,
           "cannot keep data in {0}: it holds other files, and other users can enter it; choose a "
           "folder of its own with --data, or run chmod 700 {0}",
           folder.string());
    }
    fs::permissions(folder, kOthers, fs::perm_options::remove);
  } catch (const fs::filesystem_error& error) {
    fail(Fault::kConfig,
         "cannot keep data in {} for this user alone: {}; choose another folder with --data",
         folder.string(), error.code().message());
  }
}

std::string random_password() {
  std::array<unsigned char, 16> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    fail(Fault::kTransient, "cannot make a password: {}", last_system_error());
  }
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

fs::path password_file(const fs::path& folder) {
  return fs::absolute(folder / "password").lexically_normal();
}

std::string read_password(const fs::path& folder) {
  std::istringstream text(read_text(password_file(folder)));
  std::string password;
  if (std::string more; !(text >> password) || text >> more) {
    fail(Fault::kConfig,
         "{} should be readable and hold one word, the local ClickHouse's password; delete it, and "
         "the next start makes a new one",
         password_file(folder).string());
  }
  return password;
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '.' || c == '-' || c == '_';
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return quoted + "'";
}

}  // namespace

Descriptor lock_data_folder(const fs::path& folder) {
  make_private_folder(folder);
  Descriptor lock(
      open((folder / kLockFile).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (lock.number() < 0) {
    fail(Fault::kConfig, "cannot keep data in {}: {}; choose another folder with --data",
         folder.string(), last_system_error());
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

std::string ensure_password(const fs::path& folder) {
  const fs::path file = password_file(folder);
  std::error_code ignored;
  if (!fs::exists(file, ignored) || fs::is_empty(file, ignored)) {
    write_private_file(file, random_password() + "\n");
  }
  // One that the owner wrote may be open to others.
  fs::permissions(file, kOthers, fs::perm_options::remove, ignored);
  return read_password(folder);
}

void announce_server(const Descriptor& lock, const ServerAddress& server) {
  const std::string note = fmt::format("{} {}", server.url, server.has_password ? kAsks : "");
  if (pwrite(lock.number(), note.data(), note.size(), 0) < 0) {
    fail(Fault::kTransient, "cannot write in the data folder: {}", last_system_error());
  }
}

std::optional<ServerAddress> announced_server(const fs::path& folder) {
  const Descriptor lock(open((folder / kLockFile).c_str(), O_RDONLY | O_CLOEXEC));
  if (lock.number() < 0 || flock(lock.number(), LOCK_SH | LOCK_NB) == 0) return std::nullopt;
  std::string url;
  std::string login;
  std::ifstream(folder / kLockFile) >> url >> login;
  if (url.empty()) return std::nullopt;
  return ServerAddress{url, login == kAsks};
}

std::string url_with_login(const ServerAddress& server, const fs::path& folder) {
  std::string url = server.url;
  if (server.has_password) {
    url.insert(url.find("//") + 2,
               fmt::format("default:{}@", percent_encode(read_password(folder))));
  }
  return url;
}

std::string how_to_query(const ServerAddress& server, const fs::path& folder) {
  constexpr const char* kQuery =
      R"(-d "SELECT database, name FROM system.tables WHERE name LIKE '%_current'")";
  if (!server.has_password) {
    return fmt::format("Query it at {0}/play, or:\ncurl {0} {1}", server.url, kQuery);
  }
  // Every user can read a process's arguments, so curl gets the password on its input. It
  // would send it to a proxy that the environment names, even for this address.
  return fmt::format(
      "Query it at {0}/play, as default, with the password in {1}, or:\n"
      "sed 's/^/-u default:/' {1} | curl {0} --noproxy '*' -K - {2}",
      server.url, shell_word(password_file(folder)), kQuery);
}

}  // namespace walferry::cli
