#include "base/program.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <system_error>

#include "base/timing.h"

namespace walferry {
namespace {

constexpr std::size_t kMostOutput = std::size_t{1} << 20;
constexpr int kSliceMilliseconds = 5;

void add_own_environment(std::vector<std::string>& environment) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view own = *entry;
    const std::string_view name = own.substr(0, own.find('=') + 1);
    const auto overrides = [&](const std::string& given) { return given.starts_with(name); };
    if (std::ranges::none_of(environment, overrides)) environment.emplace_back(own);
  }
}

// Gives 0 or an errno. The child leads a process group, so that its own children can be killed, and
// inherits neither our sockets nor the signals that we block or ignore.
int spawn(pid_t& child, std::vector<std::string>& arguments, std::vector<std::string>& environment,
          int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawnp(&child, arguments.front().c_str(), &files, &attributes,
                                 argv_of(arguments).data(), argv_of(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

// Takes what is there, without waiting. Returns whether more may come.
bool read_available(int pipe, std::string& output) {
  std::array<char, 4096> buffer{};
  while (output.size() <= kMostOutput) {
    const ssize_t size = read(pipe, buffer.data(), buffer.size());
    if (size <= 0) return size < 0;
    output.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return false;
}

// It goes by the exit and not by the pipe's end, since a daemon that it starts may keep the pipe.
ProgramResult follow(pid_t child, int pipe, std::chrono::milliseconds timeout,
                     const std::stop_token& abort) {
  const auto deadline = Clock::now() + timeout;
  ProgramResult result;
  int status = 0;
  while (result.failure.empty()) {
    const bool ended = waitpid(child, &status, WNOHANG) != 0;
    pollfd watched{read_available(pipe, result.output) ? pipe : -1, POLLIN, 0};
    if (result.output.size() > kMostOutput) {
      result.failure = "printed more than 1 MiB";
    } else if (!ended && abort.stop_requested()) {
      result.failure = "was stopped";
    } else if (!ended && Clock::now() > deadline) {
      result.failure =
          fmt::format("did not end within {:g} s", std::chrono::duration<double>(timeout).count());
    }
    if (ended) break;
    if (result.failure.empty()) {
      poll(&watched, 1, kSliceMilliseconds);
    } else {
      kill(-child, SIGKILL);
      waitpid(child, nullptr, 0);
    }
  }
  if (!result.failure.empty()) return result;
  if (WIFSIGNALED(status)) {
    result.failure = fmt::format("was killed by signal {}", WTERMSIG(status));
    return result;
  }
  result.status = WEXITSTATUS(status);
  if (result.status != 0) result.failure = fmt::format("ended with status {}", *result.status);
  return result;
}

ProgramResult not_started(int error) {
  return {.failure = "cannot be started: " + std::generic_category().message(error)};
}

}  // namespace

std::vector<char*> argv_of(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

ProgramResult run_program(std::vector<std::string> arguments, std::vector<std::string> environment,
                          std::chrono::milliseconds timeout, const std::stop_token& abort) {
  add_own_environment(environment);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return not_started(errno);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  pid_t child = 0;
  const int error = spawn(child, arguments, environment, ends[1]);
  close(ends[1]);
  ProgramResult result = error == 0 ? follow(child, ends[0], timeout, abort) : not_started(error);
  close(ends[0]);
  return result;
}

}  // namespace walferry
