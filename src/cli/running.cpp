#include "cli/running.h"

namespace walferry::cli {

std::variant<Running, NotRunning> find_running(const ConfigFlags& flags,
                                               std::chrono::milliseconds timeout) {
  const std::string listen = load_listen(flags);
  if (listen.empty() || listen.ends_with(":0")) {
    return NotRunning{"`listen` names no port to ask walferry at; give one there or with --listen"};
  }
  const observe::Client client(listen, [flags] { return load_token(flags); }, timeout);
  const std::optional<std::string> json = client.status();
  if (!json) {
    return NotRunning{
        fmt::format("walferry is not running: nothing listens on {}", client.address())};
  }
  Running running{client, *json};
  try {
    running.status = observe::status_from_json(*json);
  } catch (const Error& error) {
    fail(Fault::kConfig, "{}: {}; check `listen`", client.address(), error.what());
  }
  // Two setups on one machine share the default address, and only the first gets it.
  if (const auto name = names_only_an_address(flags) ? std::nullopt : load_name(flags);
      name && *name != running.status.name) {
    return NotRunning{fmt::format("the walferry on {} is {}, not {}; give each its own `listen`",
                                  client.address(), shown(running.status.name), shown(*name))};
  }
  return running;
}

Config load_config_instead(const ConfigFlags& flags, const NotRunning& absent) {
  if (!load_name(flags)) {
    fail(Fault::kTransient, "{}; with -c FILE or --source, this works without it", absent.reason);
  }
  return load_config(flags);
}

}  // namespace walferry::cli
