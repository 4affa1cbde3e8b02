#include <sys/un.h>

#include <algorithm>
#include <utility>

#include "config/keys.h"
#include "config/sections.h"
#include "config/values.h"

namespace walferry {
namespace {

using namespace std::chrono_literals;

constexpr std::uint16_t kUsualPort = 8125;

// Gives udp://host:port or unix:///path.
std::string complete_url(const Node& blame, std::string_view url, std::uint16_t default_port) {
  constexpr std::string_view kUnix = "unix://";
  if (url.starts_with("unix:///") && url.size() - kUnix.size() < sizeof sockaddr_un::sun_path) {
    return std::string(url);
  }
  if (url.starts_with("udp://")) url.remove_prefix(url.find("//") + 2);
  // Kubernetes gives a node's IPv6 address bare.
  const bool bare_ipv6 = std::ranges::count(url, ':') > 1 && !url.starts_with('[');
  auto address = HostPort::parse(bare_ipv6 ? fmt::format("[{}]", url) : std::string(url));
  if (!address || address->host.empty() || address->port == 0) {
    blame.refuse(fmt::format("the Agent's address must be udp://host:8125 or unix:///path, not {}",
                             shown(url)));
  }
  address->port = address->port.value_or(default_port);
  return "udp://" + address->text();
}

// In the order of Datadog's own clients.
std::string read_url(const Node& section) {
  if (const Node* n = section.find("url"); n != nullptr && !is_word(*n, "auto")) {
    return is_word(*n, "off") ? "" : complete_url(*n, as_url(*n), kUsualPort);
  }
  const auto from = [](const char* name) {
    return Node{.kind = Node::Kind::kText, .place = name, .text = environment(name)};
  };
  if (const Node url = from("DD_DOGSTATSD_URL"); !url.text.empty()) {
    return complete_url(url, url.text, kUsualPort);
  }
  const Node host = from("DD_AGENT_HOST");
  const Node port = from("DD_DOGSTATSD_PORT");
  return complete_url(
      host, host.text.empty() ? "127.0.0.1" : host.text,
      port.text.empty() ? kUsualPort : static_cast<std::uint16_t>(as_integer(port, 1, 65535)));
}

void add_environment_tags(std::vector<std::string>& tags) {
  for (const auto& [variable, tag] :
       {std::pair("DD_ENV", "env:"), std::pair("DD_SERVICE", "service:"),
        std::pair("DD_VERSION", "version:"), std::pair("DD_ENTITY_ID", "dd.internal.entity_id:")}) {
    if (const std::string value = environment(variable); !value.empty())
      tags.push_back(tag + value);
  }
  const std::string listed = environment("DD_TAGS");
  for (std::string_view rest = listed; !rest.empty();) {
    if (const std::string_view tag = take_until(rest, ", "); !tag.empty()) tags.emplace_back(tag);
  }
}

}  // namespace

DogStatsdConfig read_dogstatsd(const Node& section) {
  keys::allow_only(section, {keys::kDogStatsd});
  DogStatsdConfig config;
  config.url = read_url(section);
  if (const Node* n = section.find("interval")) config.interval = as_duration(*n, 100ms, 1h);
  if (const Node* n = section.find("tags")) config.tags = as_texts(*n);
  add_environment_tags(config.tags);
  return config;
}

}  // namespace walferry
