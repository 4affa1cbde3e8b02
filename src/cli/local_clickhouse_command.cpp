#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/log.h"
#include "cli/command.h"
#include "cli/local/data_folder.h"
#include "cli/local/engine.h"
#include "cli/local/system.h"

namespace walferry::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// The engine waits for its clients' open connections. Stored data is safe without that.
constexpr auto kShutdownGrace = 1s;

// SQL can write files, and there may be no password, or a browser may remember it. So requests from
// other web pages are refused, and so are those under a DNS name, which a page could point here.
constexpr const char* kDefaultConfig = R"(<clickhouse>
  <http_handlers>
    <rule>
      <headers><Sec-Fetch-Site>regex:cross-site|same-site</Sec-Fetch-Site></headers>
      <handler>
        <type>static</type><status>403</status>
        <response_content>Other web pages may not use this server.</response_content>
      </handler>
    </rule>
    <rule>
      <headers><Host>regex:.*[.].*[A-Za-z].*</Host></headers>
      <handler>
        <type>static</type><status>403</status>
        <response_content>This server answers only as localhost or 127.0.0.1.</response_content>
      </handler>
    </rule>
    <defaults/>
  </http_handlers>
</clickhouse>
)";

// No file is looked for, since `run` starts this with all that it needs on the command line.
LocalConfig settings_of(const ConfigFlags& flags, const LocalConfig& ports) {
  LocalConfig local;
  if (!flags.file.empty() || !flags.sources.empty()) local = load_config(flags).local;
  if (!flags.data.empty()) local.data = flags.data;
  if (ports.http_port != 0) local.http_port = ports.http_port;
  if (ports.tcp_port != 0) local.tcp_port = ports.tcp_port;
  if (local.http_port == 0) local.http_port = 8123;
  if (local.tcp_port == 0) local.tcp_port = 9000;
  return local;
}

void check_arguments(const LocalConfig& local, const std::string& config_file) {
  if (!config_file.empty() && !fs::is_regular_file(config_file)) {
    fail(Fault::kConfig, "--config-file: there is no file {}", config_file);
  }
  if (local.http_port == local.tcp_port) {
    fail(Fault::kConfig, "--http-port and --tcp-port are both {}; they must differ",
         local.tcp_port);
  }
  for (const auto& [option, port] :
       {std::pair("--http-port", local.http_port), std::pair("--tcp-port", local.tcp_port)}) {
    if (!loopback_port_is_free(port)) {
      fail(Fault::kConfig, "cannot listen on 127.0.0.1:{}: {}; choose another with {}", port,
           last_system_error(), option);
    }
  }
}

std::vector<std::string> engine_arguments(const LocalConfig& local, const std::string& config_file,
                                          int pipe) {
  return {
      "--config-file=" + fs::absolute(config_file).string(),
      "--path=" + fs::absolute(local.data).string(),
      "--listen_host=127.0.0.1",
      fmt::format("--http_port={}", local.http_port),
      fmt::format("--tcp_port={}", local.tcp_port),
      // HTTP comes last, so that its answering means that both do.
      fmt::format("--query=SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; "
                  "SELECT * FROM file('/dev/fd/{}', RawBLOB) FORMAT Null",
                  pipe),
      "--",
      // With room for only four tasks, it sleeps after every fourth part that a mutation visits.
      "--background_merges_mutations_concurrency_ratio=16",
  };
}

[[noreturn]] void watch(const LocalConfig& local, const ServerAddress& address,
                        const Signals& signals, Descriptor pipe) {
  // Once this byte is read, the ports are ours. One that answers might be another server's.
  int unread = static_cast<int>(write(pipe.number(), "x", 1));
  while (unread > 0 && ioctl(pipe.number(), FIONREAD, &unread) == 0) {
    if (signals.wait(10ms)) std::_Exit(kExitDone);
  }
  log::info("ClickHouse is serving {}; its native port is {}. {}", local.data, local.tcp_port,
            how_to_query(address, local.data));
  static_cast<void>(std::puts(address.url.c_str()));
  static_cast<void>(std::fflush(stdout));
  while (!signals.wait(24h)) {
  }
  pipe = Descriptor();
  std::this_thread::sleep_for(kShutdownGrace);
  std::_Exit(kExitDone);
}

}  // namespace

int local_clickhouse_command(Arguments& arguments) {
  LocalConfig ports;
  std::string config_file;
  bool no_password = false;
  ConfigFlags flags;
  arguments.port({"--http-port", "N", "The port for HTTP (8123)"}, ports.http_port);
  arguments.port({"--tcp-port", "N", "The port for clickhouse-client (9000)"}, ports.tcp_port);
  arguments.text({"--config-file", "FILE", "A ClickHouse configuration, for users or clusters"},
                 config_file);
  arguments.flag("--no-password", "Let in every user of this machine, with no password",
                 no_password);
  arguments.setup_options(flags, "A configuration whose [local] section to take");
  arguments.example("walferry local-clickhouse --data walferry-data");
  arguments.example("walferry local-clickhouse --data /srv/ch --http-port 18123 --tcp-port 19000");
  arguments.parse();

  const LocalConfig local = settings_of(flags, ports);
  const Signals signals;
  const fs::path library = find_engine();
  const Descriptor lock = lock_data_folder(local.data);
  check_arguments(local, config_file);
  if (config_file.empty()) {
    config_file = fs::path(local.data) / "walferry.xml";
    write_private_file(config_file, kDefaultConfig);
  }
  if (!no_password)
    config_file = require_password(ensure_password(local.data), local.data, config_file);
  const ServerAddress address{fmt::format("http://127.0.0.1:{}", local.http_port), !no_password};
  announce_server(lock, address);

  // The engine serves for as long as its last query runs, and that query reads this pipe.
  Pipe pipe;
  std::thread(watch, local, address, signals, std::move(pipe.write_end)).detach();

  // The engine's static destructors are not safe to run beside its threads.
  try {
    run_engine(library, engine_arguments(local, config_file, pipe.read_end.number()));
  } catch (const Error& error) {
    log::error("{}", error.what());
    std::_Exit(exit_status_of(error));
  }
  std::_Exit(kExitDone);
}

}  // namespace walferry::cli
