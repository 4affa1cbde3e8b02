#include <sys/socket.h>

#include <array>
#include <optional>
#include <regex>
#include <string_view>
#include <thread>

#include "base/error.h"
#include "cli/local/engine.h"
#include "cli/local/system.h"

// The engine runs its own start-up queries as `default`, with an empty password, from 127.0.0.1.
// Nothing in that login tells it from a stranger's, and users cannot be changed afterwards. So
// `default` has a second way in besides the password: an external authenticator that approves one
// login and is then gone. The queries that open the ports run after the engine's login, so no
// client can be that one.
namespace walferry::cli {
namespace {

namespace fs = std::filesystem;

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
      <owner><password>{}</password></owner>
      <start_up>
        <http_authentication><server>start_up</server><scheme>basic</scheme></http_authentication>
      </start_up>
    </auth_methods>
  </default></users>
</clickhouse>
)";

// Merged over the configuration. The engine's command line would not do: the file outranks it.
constexpr const char* kLoginSettings = R"(<clickhouse>
  <users_config replace="1">{}</users_config>
  <http_authentication_servers>
    <start_up replace="1">
      <uri>http://127.0.0.1:{}/</uri>
      <max_tries>1</max_tries>
      <receive_timeout_ms>60000</receive_timeout_ms>
    </start_up>
  </http_authentication_servers>
</clickhouse>
)";

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += c == '<' || c == '>' || c == '&' ? fmt::format("&#{:d};", c) : std::string(1, c);
  }
  return escaped;
}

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

// Names that are taken in `to` stay as they are.
void link_entries(const fs::path& from, const fs::path& to) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(from, ignored)) {
    fs::create_symlink(entry, to / entry.path().filename(), ignored);
  }
}

// Returns a path at which the engine reads `file` with `amendment` merged over it, and changes
// nothing of the owner's. The engine merges into NAME.xml what is in `NAME.d` and `conf.d` beside
// it, in the order of the paths. So `mirror` gets links to all that is beside the file, which the
// file may name, and both folders get a part that sorts last.
fs::path amend(const fs::path& file, const std::string& amendment, const fs::path& mirror) {
  for (const std::string& parts : {file.stem().string() + ".d", std::string("conf.d")}) {
    fs::create_directories(mirror / parts);
    write_private_file(mirror / parts / "~walferry.xml", amendment);
    link_entries(file.parent_path() / parts, mirror / parts);
  }
  fs::create_symlink(file, mirror / file.filename());
  link_entries(file.parent_path(), mirror);
  return mirror / file.filename();
}

fs::path own_or_usual_users(const fs::path& config_file, const fs::path& folder) {
  if (const std::optional<fs::path> own = users_file_of(config_file)) {
    if (fs::is_regular_file(*own)) return *own;
    fail(Fault::kConfig, "--config-file: its users should be in {}, and there is no such file",
         own->string());
  }
  fs::create_directories(folder);
  write_private_file(folder / "users.xml", kUsualUsers);
  return folder / "users.xml";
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

fs::path require_password(const std::string& password, const fs::path& data_folder,
                          const fs::path& config_file) {
  const fs::path folder = fs::absolute(data_folder) / "walferry-login";
  fs::remove_all(folder);
  const fs::path users =
      amend(own_or_usual_users(config_file, folder / "usual"),
            fmt::format(fmt::runtime(kWaysIn), xml_text(password)), folder / "users");
  auto [authenticator, port] = listen_on_loopback();
  std::thread(approve_one_login, authenticator.release()).detach();
  return amend(fs::absolute(config_file),
               fmt::format(fmt::runtime(kLoginSettings), xml_text(users.string()), port),
               folder / "config");
}

}  // namespace walferry::cli
