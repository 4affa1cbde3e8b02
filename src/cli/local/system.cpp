#include "cli/local/system.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <bit>
#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>
#include <system_error>

#include "base/error.h"

namespace walferry::cli {
namespace {

sockaddr loopback_address(std::uint16_t port) {
  return std::bit_cast<sockaddr>(sockaddr_in{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}});
}

}  // namespace

Signals::Signals() {
  sigemptyset(&set_);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&set_, number);
  pthread_sigmask(SIG_BLOCK, &set_, nullptr);
}

std::optional<int> Signals::wait(std::chrono::milliseconds timeout) const {
  const timespec span{.tv_sec = timeout.count() / 1000,
                      .tv_nsec = timeout.count() % 1000 * 1'000'000};
  const int number = sigtimedwait(&set_, nullptr, &span);
  return number > 0 ? std::optional(number) : std::nullopt;
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail(Fault::kTransient, "cannot make a pipe: {}", last_system_error());
  }
  read_end = Descriptor(ends[0]);
  write_end = Descriptor(ends[1]);
}

std::string last_system_error() {
  return std::generic_category().message(errno);
}

std::filesystem::path own_program() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

std::string read_text(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

void write_private_file(const std::filesystem::path& file, std::string_view text) {
  constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
  const Descriptor out(open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kPrivate));
  if (out.number() < 0 || fchmod(out.number(), kPrivate) != 0 ||
      write(out.number(), text.data(), text.size()) != std::ssize(text) ||
      fsync(out.number()) != 0) {
    fail(Fault::kTransient, "cannot write {}: {}", file.string(), last_system_error());
  }
}

bool loopback_port_is_free(std::uint16_t port) {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // As a server would, so that the closed connections of an earlier run do not count.
  const int reuse = 1;
  setsockopt(probe.number(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  const sockaddr address = loopback_address(port);
  return bind(probe.number(), &address, sizeof address) == 0;
}

std::pair<Descriptor, std::uint16_t> listen_on_loopback() {
  // Linux takes back a port of its own choosing at a shutdown, so the port is chosen here.
  constexpr int kAttempts = 100;
  std::random_device random;
  std::uniform_int_distribution<std::uint16_t> dynamic_ports(49152, 65535);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const std::uint16_t port = dynamic_ports(random);
    const sockaddr address = loopback_address(port);
    if (bind(listener.number(), &address, sizeof address) == 0 && listen(listener.number(), 1) == 0)
      return {std::move(listener), port};
  }
  fail(Fault::kTransient, "cannot listen on 127.0.0.1: {}", last_system_error());
}

}  // namespace walferry::cli
