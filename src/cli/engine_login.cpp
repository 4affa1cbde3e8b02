#include "cli/engine_login.h"

#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <regex>
#include <string_view>
#include <thread>

#include "base/error.h"
#include "cli/system.h"

// The engine runs its own start-up queries as `default`, with an empty password, from 127.0.0.1.
// Nothing in that login tells it from a stranger's, and users cannot be changed afterwards. So
// `default` has a second way in besides the password: an external authenticator that approves one
// login and is then gone. The queries that open the ports run after the engine's login, so no
// client can be that one.
namespace walferry::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPasswordVariable = "WALFERRY_ENGINE_PASSWORD";

// What the engine has when it is given no users.
constexpr std::string_view kUsualUsers = R"(<clickhouse>
  <users><default><named_collection_control>1</named_collection_control></default></users>
  <profiles><default/></profiles>
  <quotas><default/></quotas>
</clickhouse>
)";

// Merged over the users. The ways in are tried in the order of their names.
constexpr const char* kWaysIn = R"(<clickhouse>
  <users><default>
    <password remove="1"/>
    <no_password remove="1"/>
    <password_sha256_hex remove="1"/>
    <password_double_sha1_hex remove="1"/>
    <auth_methods replace="1">
      <owner><password from_env="{}"/></owner>
      <start_up>
        <http_authentication><server>start_up</server><scheme>basic</scheme></http_authentication>
      </start_up>
    </auth_methods>
  </default></users>
</clickhouse>
)";

std::string without_xml_comments(std::string text) {
  for (std::size_t at = 0; (at = text.find("<!--", at)) != std::string::npos;) {
    const std::size_t end = text.find("-->", at);
    text.erase(at, end == std::string::npos ? end : end + 3 - at);
  }
  return text;
}

// The file of users that a configuration names, in XML or YAML. If it is missed here, its users
// cannot log in; nobody gains access.
std::optional<fs::path> users_file_of(const fs::path& config_file) {
  const std::string text = without_xml_comments(read_text(config_file));
  const std::regex setting(
      R"((?:users_config|users_xml[>:]\s*<?path)[>:]\s*["']?([^<"'\n]*[^<"'\s]))");
  std::smatch found;
  if (!std::regex_search(text, found, setting)) return std::nullopt;
  return fs::absolute(config_file).parent_path() / found.str(1);
}

// The engine merges into a file NAME.xml what is in the folders `conf.d` and `NAME.d` beside it, in
// the order of their paths. So links to the owner's file and folders, in a folder of ours, give the
// same users, and a file that sorts last has the last word. Returns the main file.
fs::path write_users(const fs::path& folder, const fs::path& config_file) {
  const std::optional<fs::path> own = users_file_of(config_file);
  if (own && !fs::is_regular_file(*own)) {
    fail(Fault::kConfig, "--config-file: its users should be in {}, and there is no such file",
         own->string());
  }
  fs::path users = folder / "users.xml";
  fs::remove_all(folder);
  fs::create_directories(folder / "users.d");
  write_private_file(folder / "users.d/~password.xml",
                     fmt::format(fmt::runtime(kWaysIn), kPasswordVariable));
  if (!own) {
    write_private_file(users, kUsualUsers);
    return users;
  }
  fs::create_symlink(*own, users.replace_extension(own->extension()));
  fs::create_symlink(own->parent_path() / "conf.d", folder / "conf.d");
  std::error_code absent;
  for (const auto& part : fs::directory_iterator(fs::path(*own).replace_extension("d"), absent)) {
    fs::create_symlink(part, folder / "users.d" / part.path().filename());
  }
  return users;
}

// The socket is never closed: it keeps the port, or a stranger could answer there in its place.
void approve_one_login(int listener) {
  const Descriptor client(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  shutdown(listener, SHUT_RDWR);
  constexpr std::string_view kApproval =
      "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
  send(client.number(), kApproval.data(), kApproval.size(), MSG_NOSIGNAL);
  // Closing with the request unread would reset the connection, and could lose the approval.
  shutdown(client.number(), SHUT_WR);
  for (std::array<char, 512> unread{};
       recv(client.number(), unread.data(), unread.size(), 0) > 0;) {
  }
}

}  // namespace

std::vector<std::string> require_password(const std::string& password, const fs::path& data_folder,
                                          const fs::path& config_file) {
  setenv(kPasswordVariable, password.c_str(), 1);
  const fs::path users = write_users(fs::absolute(data_folder) / "walferry-users", config_file);
  LoopbackListener authenticator = listen_on_loopback();
  std::thread(approve_one_login, authenticator.socket.release()).detach();
  return {
      "--users_config=" + users.string(),
      // The engine reads a section's keys only if the section itself is there.
      "--http_authentication_servers=",
      fmt::format("--http_authentication_servers.start_up.uri=http://127.0.0.1:{}/",
                  authenticator.port),
      "--http_authentication_servers.start_up.max_tries=1",
      "--http_authentication_servers.start_up.receive_timeout_ms=60000",
  };
}

}  // namespace walferry::cli
