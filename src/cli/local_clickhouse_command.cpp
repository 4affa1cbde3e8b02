#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/config_arguments.h"
#include "cli/local/data_folder.h"
#include "cli/local/engine.h"
#include "cli/local/engine_login.h"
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

std::string write_default_config(const fs::path& folder) {
  const fs::path path = folder / "walferry.xml";
  write_private_file(path, kDefaultConfig);
  return path;
}

class LocalClickHouseCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"local-clickhouse",
            "Run a ClickHouse server on loopback, with its data in a folder",
            {"walferry local-clickhouse --data walferry-data",
             "walferry local-clickhouse --data /srv/ch --http-port 18123 --tcp-port 19000"}};
  }

  void declare(Arguments& arguments) override {
    arguments.text({"--data", "DIR", "Where the data is kept (walferry-data)"}, data_);
    arguments.port({"--http-port", "N", "The port for HTTP (8123)"}, http_port_);
    arguments.port({"--tcp-port", "N", "The port for clickhouse-client (9000)"}, tcp_port_);
    arguments.text({"--config-file", "FILE", "A ClickHouse configuration, for users or clusters"},
                   config_file_);
    arguments.flag("--no-password", "Let in every user of this machine, with no password",
                   no_password_);
    declare_logging(arguments, flags_);
  }

  int run() override {
    configure_logging(flags_);
    const Signals signals{SIGTERM, SIGINT, SIGHUP};
    const fs::path library = find_engine();
    const Descriptor lock = lock_data_folder(data_);
    check_arguments();
    if (config_file_.empty()) config_file_ = write_default_config(data_);
    if (!no_password_) config_file_ = require_password(ensure_password(data_), data_, config_file_);
    announce_server(lock, address());

    // The engine serves for as long as its last query runs, and that query reads this pipe.
    Pipe pipe;
    std::thread([this, signals, end = std::move(pipe.write_end)]() mutable {
      watch(signals, std::move(end));
    }).detach();

    // The engine's static destructors are not safe to run beside its threads.
    try {
      run_engine(library, engine_arguments(pipe.read_end.number()));
    } catch (const Error& error) {
      log::error("{}", error.what());
      std::_Exit(error.fault() == Fault::kConfig ? kExitUsage : kExitFailed);
    }
    std::_Exit(kExitDone);
  }

 private:
  void check_arguments() const {
    if (!config_file_.empty() && !fs::is_regular_file(config_file_)) {
      fail(Fault::kConfig, "--config-file: there is no file {}", config_file_);
    }
    if (http_port_ == tcp_port_) {
      fail(Fault::kConfig, "--http-port and --tcp-port are both {}; they must differ", tcp_port_);
    }
    for (const auto& [option, port] :
         {std::pair("--http-port", http_port_), std::pair("--tcp-port", tcp_port_)}) {
      if (!loopback_port_is_free(port)) {
        fail(Fault::kConfig, "cannot listen on 127.0.0.1:{}: {}; choose another with {}", port,
             last_system_error(), option);
      }
    }
  }

  [[nodiscard]] std::vector<std::string> engine_arguments(int pipe) const {
    return {
        "--config-file=" + fs::absolute(config_file_).string(),
        "--path=" + fs::absolute(data_).string(),
        "--listen_host=127.0.0.1",
        fmt::format("--http_port={}", http_port_),
        fmt::format("--tcp_port={}", tcp_port_),
        // HTTP comes last, so that its answering means that both do.
        fmt::format("--query=SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; "
                    "SELECT * FROM file('/dev/fd/{}', RawBLOB) FORMAT Null",
                    pipe),
    };
  }

  [[nodiscard]] ServerAddress address() const {
    return {fmt::format("http://127.0.0.1:{}", http_port_), !no_password_};
  }

  [[noreturn]] void watch(const Signals& signals, Descriptor pipe) const {
    // Once this byte is read, the ports are ours. One that answers might be another server's.
    int unread = static_cast<int>(write(pipe.number(), "x", 1));
    while (unread > 0 && ioctl(pipe.number(), FIONREAD, &unread) == 0) {
      if (signals.wait(10ms)) std::_Exit(kExitDone);
    }
    log::info("ClickHouse is serving {}; its native port is {}. {}", data_, tcp_port_,
              how_to_query(address(), data_));
    static_cast<void>(std::puts(address().url.c_str()));
    static_cast<void>(std::fflush(stdout));
    while (!signals.wait(24h)) {
    }
    pipe = Descriptor();
    std::this_thread::sleep_for(kShutdownGrace);
    std::_Exit(kExitDone);
  }

  std::string data_ = "walferry-data";
  std::uint16_t http_port_ = 8123;
  std::uint16_t tcp_port_ = 9000;
  std::string config_file_;
  bool no_password_ = false;
  ConfigFlags flags_;
};

}  // namespace

std::unique_ptr<Command> make_local_clickhouse_command() {
  return std::make_unique<LocalClickHouseCommand>();
}

}  // namespace walferry::cli
