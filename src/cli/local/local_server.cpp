#include "cli/local/local_server.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "base/error.h"
#include "base/program.h"
#include "cli/command.h"
#include "cli/local/engine.h"

namespace walferry::cli {
namespace {

constexpr std::uint16_t kUsualHttpPort = 8123;
constexpr std::uint16_t kUsualTcpPort = 9000;
constexpr std::uint16_t kPortsToTry = 500;
// Another process can take a free port before the child has it.
constexpr int kStartAttempts = 3;
constexpr std::chrono::seconds kRestartPause{2};

std::uint16_t choose_port(const char* key, std::uint16_t given, std::uint16_t usual,
                          std::uint16_t other) {
  if (given != 0 && loopback_port_is_free(given)) return given;
  for (std::uint16_t port = usual; given == 0 && port < usual + kPortsToTry; ++port) {
    if (port != other && loopback_port_is_free(port)) return port;
  }
  fail(Fault::kConfig, "the local ClickHouse cannot have port {}; set [local] {} to a free one",
       given == 0 ? usual : given, key);
}

std::string describe_end(int status) {
  return WIFSIGNALED(status) ? fmt::format("signal {}", WTERMSIG(status))
                             : fmt::format("status {}", WEXITSTATUS(status));
}

}  // namespace

LocalServer::LocalServer(const Config& config)
    : settings_(config.local), log_format_(config.log_format), program_(own_program()) {
  // The child checks these too, but a mistake found here is reported once and not tried again.
  static_cast<void>(find_engine());
  {
    const Descriptor lock = lock_data_folder(settings_.data);
    static_cast<void>(ensure_password(settings_.data));
  }
  const LocalConfig& given = config.local;
  for (int attempt = 0; attempt < kStartAttempts; ++attempt) {
    settings_.http_port = choose_port("http_port", given.http_port, kUsualHttpPort, given.tcp_port);
    settings_.tcp_port =
        choose_port("tcp_port", given.tcp_port, kUsualTcpPort, settings_.http_port);
    if (start_and_wait()) return;
    if (loopback_port_is_free(settings_.http_port) && loopback_port_is_free(settings_.tcp_port)) {
      break;
    }
  }
  fail(Fault::kTransient, "the local ClickHouse did not start");
}

LocalServer::~LocalServer() {
  if (!child_) return;
  kill(*child_, SIGTERM);
  waitpid(*child_, nullptr, 0);
}

void LocalServer::keep_alive() {
  if (int status = 0; child_ && waitpid(*child_, &status, WNOHANG) != 0) {
    log::error("the local ClickHouse ended with {}; starting it again", describe_end(status));
    child_.reset();
  }
  if (!child_ && std::chrono::steady_clock::now() - spawned_at_ > kRestartPause) {
    spawn(Descriptor(open("/dev/null", O_WRONLY | O_CLOEXEC)).number());
  }
}

bool LocalServer::start_and_wait() {
  Pipe output;
  spawn(output.write_end.number());
  output.write_end = Descriptor();
  // It prints its URL once it serves.
  if (char first = 0; read(output.read_end.number(), &first, 1) == 1) return true;
  waitpid(child_.value(), nullptr, 0);
  child_.reset();
  return false;
}

void LocalServer::spawn(int output) {
  std::vector<std::string> arguments = {
      program_,
      "local-clickhouse",
      "--data=" + settings_.data,
      fmt::format("--http-port={}", settings_.http_port),
      fmt::format("--tcp-port={}", settings_.tcp_port),
      "--log-level=warning",
      log_format_ == log::Format::kJson ? "--log-format=json" : "--log-format=text"};
  const std::vector<char*> argv = argv_of(arguments);
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail(Fault::kTransient, "cannot start a process: {}", last_system_error());
  if (child == 0) {
    // In a session of its own, Ctrl-C does not reach it while the parent still has rows to write.
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(nothing.number(), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    // An inherited connection would keep the parent's slot busy after the parent has let go.
    closefrom(STDERR_FILENO + 1);
    if (getppid() == parent) execv(program_.c_str(), argv.data());
    _exit(kExitFailed);
  }
  child_ = child;
  spawned_at_ = std::chrono::steady_clock::now();
}

}  // namespace walferry::cli
