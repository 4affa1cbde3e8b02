#include "observe/dogstatsd.h"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <memory>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "config/url.h"
#include "config/words.h"
#include "observe/health.h"
#include "observe/metrics.h"

namespace walferry::observe {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;

constexpr std::size_t kMaxTagBytes = 200;
// What the Agent takes by default.
constexpr std::size_t kUdpLimit = 1432;
constexpr std::size_t kUnixLimit = 8192;

// Nothing that is left can end a tag, a field or a line.
std::string clean_tag(std::string_view text) {
  std::string tag(text.substr(0, kMaxTagBytes));
  for (char& c : tag) {
    if (!is_bare(c) && c != ':' && c != '.' && c != '/') c = '_';
  }
  return tag;
}

// walferry_rows_pulled_total becomes walferry.rows_pulled.
std::string dotted_name(std::string name) {
  constexpr std::string_view kTotal = "_total";
  if (name.ends_with(kTotal)) name.resize(name.size() - kTotal.size());
  name.at(name.find('_')) = '.';
  return name;
}

// The lines of one reading.
struct Reading {
  // `series` tells apart samples whose tags have become alike in cleaning.
  void count(const std::string& name, const std::string& tags, const std::string& series,
             double total) {
    const std::string key = name + tags + series;
    const auto last = before->find(key);
    // A source that is removed and added again counts from zero.
    const double increase =
        last == before->end() || total < last->second ? total : total - last->second;
    counts[key] = total;
    if (increase > 0) lines.push_back(fmt::format("{}:{}|c|#{}", name, increase, tags));
  }

  void add(const std::string& name, MetricType type, const ClientMetric& sample, std::string tags) {
    std::string series;
    for (const ClientMetric::Label& label : sample.label) {
      // Datadog gives the tag `source` a meaning of its own.
      tags +=
          "," + clean_tag((label.name == "source" ? "pg_source" : label.name) + ":" + label.value);
      series += '\n' + label.value;
    }
    if (type == MetricType::Gauge) {
      lines.push_back(fmt::format("{}:{}|g|#{}", name, sample.gauge.value, tags));
    } else if (type == MetricType::Counter) {
      count(name, tags, series, sample.counter.value);
    } else {
      count(name + ".count", tags, series, static_cast<double>(sample.histogram.sample_count));
      count(name + ".sum", tags, series, sample.histogram.sample_sum);
      for (const ClientMetric::Bucket& bucket : sample.histogram.bucket) {
        if (std::isinf(bucket.upper_bound)) continue;
        count(name + ".bucket", fmt::format("{},upper_bound:{}", tags, bucket.upper_bound), series,
              static_cast<double>(bucket.cumulative_count));
      }
    }
  }

  const std::map<std::string, double>* before;
  std::map<std::string, double> counts;
  std::vector<std::string> lines;
};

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
void send_by_udp(const std::string& address, const std::vector<std::string>& lines) {
  const HostPort agent = HostPort::parse(address).value();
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

DogStatsdFormat::DogStatsdFormat(const std::vector<std::string>& tags) {
  for (const std::string& tag : tags) common_tags_ += "," + clean_tag(tag);
}

std::vector<std::string> DogStatsdFormat::lines(const PipelineStatus& status) {
  const std::string tags = clean_tag("walferry:" + status.name) + common_tags_;
  Reading reading{&counts_};
  for (const prometheus::MetricFamily& family : collect_metrics(status)) {
    const std::string name = dotted_name(family.name);
    for (const ClientMetric& sample : family.metric) reading.add(name, family.type, sample, tags);
  }
  reading.lines.push_back(fmt::format("_sc|walferry.can_replicate|{}|#{}",
                                      reasons_not_ready(status).empty() ? 0 : 2, tags));
  counts_ = std::move(reading.counts);
  return std::move(reading.lines);
}

std::vector<std::string> pack_datagrams(const std::vector<std::string>& lines, std::size_t limit) {
  std::vector<std::string> datagrams;
  for (const std::string& line : lines) {
    if (datagrams.empty() || datagrams.back().size() + line.size() >= limit)
      datagrams.emplace_back();
    datagrams.back().append(line).push_back('\n');
  }
  return datagrams;
}

Ticker push_to_dogstatsd(const DogStatsdConfig& config, std::function<PipelineStatus()> status) {
  auto push = [url = config.url, format = DogStatsdFormat(config.tags), status = std::move(status),
               failing = false]() mutable {
    const std::vector<std::string> lines = format.lines(status());
    try {
      (url.starts_with("unix:") ? send_by_unix : send_by_udp)(url.substr(url.find("//") + 2),
                                                              lines);
      if (std::exchange(failing, false)) log::info("metrics reach {} again", url);
    } catch (const Error& error) {
      if (std::exchange(failing, true)) return;
      log::warn("cannot send metrics to {}: {}; check the Agent and [dogstatsd] url", url,
                error.what());
    }
  };
  return {config.interval, std::move(push)};
}

}  // namespace walferry::observe
