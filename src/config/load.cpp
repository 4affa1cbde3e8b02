#include "config/load.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "config/sections.h"
#include "config/values.h"

namespace walferry {
namespace {

std::string read_file(const std::string& path) {
  if (contains(path, "://")) {
    fail(Fault::kConfig, "-c takes the path of a file; give a database's URL with --source");
  }
  std::ifstream file(path, std::ios::binary);
  // One byte more than is allowed, so that parse_toml can tell.
  std::string text(kMaxConfigBytes + 1, '\0');
  if (file) file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    fail(Fault::kConfig,
         "cannot read {}: {}; name a configuration with -c, or write one with "
         "`walferry init`",
         path, std::generic_category().message(errno));
  }
  text.resize(static_cast<std::size_t>(file.gcount()));
  return text;
}

// The entry under `key`, made as an empty section if it is not there.
Node& entry(Node& parent, std::string_view key, const char* flag) {
  static_cast<void>(as_entries(parent));
  const auto found = std::ranges::find(parent.children, key, &Node::key);
  if (found != parent.children.end()) return *found;
  return parent.children.emplace_back(Node{.key = std::string(key), .place = flag});
}

Node flag_node(const char* flag, std::string_view key, std::string_view value) {
  return {.kind = Node::Kind::kText,
          .key = std::string(key),
          .place = flag,
          .text = std::string(value)};
}

void set(Node& section, const char* flag, std::string_view key, const std::string& value) {
  if (!value.empty()) entry(section, key, flag) = flag_node(flag, key, value);
}

void set_under(Node& root, std::string_view section, const char* flag, std::string_view key,
               const std::string& value) {
  if (!value.empty()) set(entry(root, section, flag), flag, key, value);
}

// Each value may hold several patterns, with commas between them.
void set_patterns(Node& root, const char* flag, std::string_view key,
                  const std::vector<std::string>& values) {
  for (const std::string& value : values) {
    Node& list = entry(root, key, flag);
    list.kind = Node::Kind::kList;
    std::string pattern;
    for (const char c : value) {
      if (c == ',' && std::ranges::count(pattern, '"') % 2 == 0) {
        list.children.push_back(flag_node(flag, "", trim(std::exchange(pattern, ""))));
      } else {
        pattern += c;
      }
    }
    list.children.push_back(flag_node(flag, "", trim(pattern)));
  }
}

void add_source(Node& sources, const std::string& given) {
  const Node url = flag_node("--source", "url", given);
  const std::string expanded = as_checked_url(url, check_source_url);
  const std::string name = at_place(url, [&] { return source_database(expanded); });
  if (sources.find(name) != nullptr) {
    url.refuse(
        fmt::format("two databases are both called {}; give each a name of its own with "
                    "[sources.NAME] in a file",
                    shown(name)));
  }
  entry(sources, name, "--source").children.push_back(url);
}

Node from_flags(const ConfigFlags& flags) {
  Node root{.place = "the command line"};
  for (const std::string& url : flags.sources) add_source(entry(root, "sources", "--source"), url);
  set_patterns(root, "--tables", "tables", flags.tables);
  set_patterns(root, "--exclude-tables", "exclude_tables", flags.exclude_tables);
  set(root, "--publication", "publication", flags.publication);
  set(root, "--name", "name", flags.name);
  set_under(root, "destination", "--destination", "url", flags.destination);
  return root;
}

void apply_overrides(const ConfigFlags& flags, Node& root) {
  set(root, "--listen", "listen", flags.listen);
  set(root, "--log-level", "log_level", flags.log_level);
  set(root, "--log-format", "log_format", flags.log_format);
  set_under(root, "destination", "--sync-interval", "sync_interval", flags.sync_interval);
  set_under(root, "dogstatsd", "--dogstatsd", "url", flags.dogstatsd);
  set_under(root, "local", "--data", "data", flags.data);
  const auto sources = std::ranges::find(root.children, "sources", &Node::key);
  if (sources == root.children.end()) return;
  for (Node& source : sources->children) {
    set(source, "--mode", "mode", flags.mode);
    set(source, "--on-gap", "on_gap", flags.on_gap);
    set(source, "--max-retained-wal", "max_retained_wal", flags.max_retained_wal);
  }
}

Node gather(const ConfigFlags& flags) {
  const std::optional<std::string> file = find_config_file(flags);
  Node root = from_flags(flags);
  if (file && !root.children.empty()) {
    root.children.front().refuse(
        fmt::format("it goes with --source, not with a file; set it in {} instead", *file));
  }
  if (file) root = parse_toml(read_file(*file), *file);
  apply_overrides(flags, root);
  return root;
}

}  // namespace

std::optional<std::string> find_config_file(const ConfigFlags& flags) {
  if (!flags.sources.empty()) {
    if (flags.file.empty()) return std::nullopt;
    fail(Fault::kConfig, "--source and -c cannot be given together; add the source to the file");
  }
  if (!flags.file.empty()) return flags.file;
  if (std::string named = environment("WALFERRY_CONFIG"); !named.empty()) return named;
  for (const char* usual : {"walferry.toml", "/etc/walferry/walferry.toml"}) {
    std::error_code ignored;
    if (std::filesystem::exists(usual, ignored)) return usual;
  }
  return std::nullopt;
}

Config load_config(const ConfigFlags& flags) {
  if (flags.sources.empty() && !find_config_file(flags)) {
    fail(Fault::kConfig,
         "there is no source: give --source postgres://user@host/database, or -c FILE, or put "
         "walferry.toml in this folder or in /etc/walferry");
  }
  return read_config(gather(flags));
}

std::string load_listen(const ConfigFlags& flags) {
  if (!flags.listen.empty()) return read_listen(flag_node("--listen", "listen", flags.listen));
  const Node root = gather(flags);
  const Node* listen = root.find("listen");
  return listen == nullptr ? Config().listen : read_listen(*listen);
}

std::string load_token(const ConfigFlags& flags) {
  return read_token(environment("WALFERRY_TOKEN").empty() ? gather(flags) : Node());
}

std::optional<std::string> load_name(const ConfigFlags& flags) {
  if (flags.sources.empty() && !find_config_file(flags)) return std::nullopt;
  const Node root = gather(flags);
  const Node* name = root.find("name");
  return name == nullptr ? Config().name : as_text(*name);
}

void configure_logging(const ConfigFlags& flags) {
  Node root;
  apply_overrides(flags, root);
  Config config;
  read_logging(root, config);
  log::configure(config.log_level, config.log_format);
}

std::vector<std::string_view> changes_needing_restart(const Config& running, const Config& wanted) {
  std::vector<std::string_view> changed;
  const auto compare = [&](std::string_view name, auto Config::* member) {
    if (running.*member != wanted.*member) changed.push_back(name);
  };
  compare("name", &Config::name);
  compare("listen", &Config::listen);
  compare("token", &Config::token);
  compare("[destination]", &Config::destination);
  compare("[local]", &Config::local);
  compare("[load]", &Config::load);
  compare("[stream]", &Config::stream);
  compare("[dogstatsd]", &Config::dogstatsd);
  return changed;
}

}  // namespace walferry
