#include "observe/dogstatsd.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "config/url.h"

namespace walferry::observe {
namespace {

// What the Agent takes by default.
constexpr std::size_t kUdpLimit = 1432;
constexpr std::size_t kUnixLimit = 8192;

void send_all(const sockaddr* address, socklen_t size, const std::vector<std::string>& datagrams) {
  const int out = socket(address->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  // A Unix socket blocks while its reader is behind.
  const timeval patience{.tv_sec = 1};
  bool sent = out >= 0 && setsockopt(out, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0;
  for (const std::string& datagram : datagrams) {
    sent = sent && sendto(out, datagram.data(), datagram.size(), 0, address, size) >= 0;
  }
  const int cause = errno;
  if (out >= 0) close(out);
  if (!sent) fail(Fault::kTransient, "{}", std::generic_category().message(cause));
}

void send_by_unix(const std::string& path, const std::vector<std::string>& lines) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(std::data(address.sun_path), sizeof address.sun_path - 1);
  send_all(reinterpret_cast<const sockaddr*>(&address), sizeof address,
           pack_datagrams(lines, kUnixLimit));
}

// The name is looked up each time, since an Agent in a container moves.
void send_by_udp(const HostPort& agent, const std::vector<std::string>& lines) {
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(agent.host.c_str(), std::to_string(agent.port.value()).c_str(), &hints, &found);
  if (error != 0) fail(Fault::kTransient, "{}", gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  // An Agent on localhost listens on IPv4, and a datagram to ::1 would be lost unnoticed.
  const addrinfo* chosen = found;
  while (chosen->ai_family != AF_INET && chosen->ai_next != nullptr) chosen = chosen->ai_next;
  send_all(chosen->ai_addr, chosen->ai_addrlen, pack_datagrams(lines, kUdpLimit));
}

}  // namespace

DogStatsd::DogStatsd(const DogStatsdConfig& config, std::function<PipelineStatus()> status)
    : url_(config.url),
      format_(config.tags),
      ticker_(config.interval, [this, status = std::move(status)] { push(status()); }) {}

void DogStatsd::push(const PipelineStatus& status) {
  const std::string address = url_.substr(url_.find("//") + 2);
  try {
    if (url_.starts_with("unix:")) {
      send_by_unix(address, format_.lines(status));
    } else {
      send_by_udp(HostPort::parse(address).value(), format_.lines(status));
    }
    if (failing_) log::info("metrics reach {} again", url_);
    failing_ = false;
  } catch (const Error& error) {
    if (!failing_) {
      log::warn("cannot send metrics to {}: {}; check the Agent and [dogstatsd] url", url_,
                error.what());
    }
    failing_ = true;
  }
}

}  // namespace walferry::observe
