#pragma once

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// The few things that the commands ask of the operating system.
namespace walferry::cli {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

// Holds SIGTERM, SIGINT and SIGHUP back until they are asked for. Make it before any thread, as
// they inherit this.
class Signals {
 public:
  Signals();

  [[nodiscard]] std::optional<int> wait(std::chrono::milliseconds timeout) const;

 private:
  sigset_t set_{};
};

struct Pipe {
  Pipe();

  Descriptor read_end;
  Descriptor write_end;
};

// The text for the present errno.
[[nodiscard]] std::string last_system_error();
[[nodiscard]] std::filesystem::path own_program();

// Empty if the file cannot be read.
[[nodiscard]] std::string read_text(const std::filesystem::path& file);
// Durably, and for its owner alone to read.
void write_private_file(const std::filesystem::path& file, std::string_view text);

[[nodiscard]] bool loopback_port_is_free(std::uint16_t port);

// On any free port, which nobody else can take until the socket is closed, even if it is shut down.
[[nodiscard]] std::pair<Descriptor, std::uint16_t> listen_on_loopback();

}  // namespace walferry::cli
