#include "config/node.h"

#include <toml++/toml.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "config/words.h"

namespace walferry {
namespace {

constexpr std::size_t kMaxDepth = 8;
// toml++ recurses once for each part of a dotted key, so this also bounds its stack.
constexpr std::size_t kMaxLineBytes = std::size_t{16} << 10;

std::string child_path(const std::string& parent, std::string_view key) {
  const bool bare = !key.empty() && key.size() < 64 && std::ranges::all_of(key, is_bare);
  return (parent.empty() ? "" : parent + ".") + (bare ? std::string(key) : shown(key));
}

void set_value(Node& node, const toml::node& from) {
  node.kind = Node::Kind::kNumber;
  if (const auto* text = from.as_string()) {
    node.kind = Node::Kind::kText;
    node.text = text->get();
  } else if (const auto* integer = from.as_integer()) {
    node.text = fmt::format("{}", integer->get());
  } else if (const auto* real = from.as_floating_point()) {
    node.text = fmt::format("{}", real->get());
  } else if (const auto* boolean = from.as_boolean()) {
    node.kind = Node::Kind::kBool;
    node.text = boolean->get() ? "true" : "false";
  } else {
    node.kind = Node::Kind::kDate;
  }
}

Node convert(const toml::node& from, const std::string& file_name, std::string path,
             std::size_t depth) {
  Node node{.place = fmt::format("{}:{}", file_name, from.source().begin.line),
            .path = std::move(path)};
  if (depth > kMaxDepth) node.refuse("no setting is nested this deeply");
  if (const toml::table* table = from.as_table()) {
    std::vector<std::pair<std::string_view, const toml::node*>> entries;
    for (const auto& [key, value] : *table) entries.emplace_back(key.str(), &value);
    std::ranges::stable_sort(entries, {},
                             [](const auto& e) { return e.second->source().begin.line; });
    for (const auto& [key, value] : entries) {
      node.children.push_back(convert(*value, file_name, child_path(node.path, key), depth + 1));
      node.children.back().key = key;
    }
  } else if (const toml::array* array = from.as_array()) {
    node.kind = Node::Kind::kList;
    for (const toml::node& item : *array) {
      node.children.push_back(convert(item, file_name, node.path, depth + 1));
    }
  } else {
    set_value(node, from);
  }
  return node;
}

// toml++ quotes the text at fault, which can be part of a password.
std::string safe_description(std::string_view description) {
  if (contains(description, "cannot redefine")) {
    return "this key or section is given twice; keep one";
  }
  if (contains(description, "escape sequence") || contains(description, "unicode")) {
    return R"(a backslash starts no known escape; write \\, or use 'single quotes')";
  }
  if (contains(lower_case(description), "utf-8"))
    return "this is not UTF-8; save the file as UTF-8";
  if (contains(description, "parsing string")) return "a quoted text is not closed on its line";
  if (contains(description, "table header")) {
    return R"(a section is written as [sources.jp] or [table."app.orders"])";
  }
  if (contains(description, "parsing array")) return R"(a list is written as ["a", "b"])";
  return R"(write key = value, with text in straight double quotes, as in sync_interval = "10s")";
}

// Text that was pasted from a document can look right and not be.
const char* pasted_character(std::string_view text, std::size_t line_number) {
  for (; line_number > 1; --line_number) text.remove_prefix(text.find('\n') + 1);
  const std::string_view line = text.substr(0, text.find('\n'));
  if (contains(line, "\u00a0") || contains(line, "\u200b")) {
    return "the line has a no-break or zero-width space; type its spaces again";
  }
  if (contains(line, "\u201c") || contains(line, "\u2018")) {
    return "the line has curly quotes; use straight ones";
  }
  return line.starts_with("```") ? "this line is Markdown; remove it" : nullptr;
}

// Ends every line with LF alone, and refuses those that are too long.
std::string normalize_lines(std::string_view text, const std::string& file_name) {
  std::string result;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (line.size() > kMaxLineBytes) {
      fail(Fault::kConfig, "{}:{}: the line is longer than 16 KiB; a list may take several lines",
           file_name, number);
    }
    result.append(line).push_back('\n');
    text.remove_prefix(line.size());
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  return result;
}

}  // namespace

const Node* Node::find(std::string_view child_key) const {
  const auto found = std::ranges::find(children, child_key, &Node::key);
  return found == children.end() ? nullptr : &*found;
}

void Node::refuse(std::string_view problem) const {
  fail(Fault::kConfig, "{}: {}{}{}", place, path, path.empty() ? "" : ": ", problem);
}

Node parse_toml(std::string_view text, const std::string& file_name) {
  if (text.size() > kMaxConfigBytes) {
    fail(Fault::kConfig, "{}: a configuration may be at most 1 MiB; is this the right file?",
         file_name);
  }
  if (text.find('\0') != std::string_view::npos) {
    fail(Fault::kConfig, "{}: this is UTF-16 or not text at all; save it as UTF-8", file_name);
  }
  const std::string lines = normalize_lines(text, file_name);
  try {
    Node root = convert(toml::parse(lines), file_name, "", 0);
    root.place = file_name;
    return root;
  } catch (const toml::parse_error& error) {
    const char* pasted = pasted_character(lines, error.source().begin.line);
    fail(Fault::kConfig, "{}:{}:{}: not valid TOML: {}", file_name, error.source().begin.line,
         error.source().begin.column,
         pasted != nullptr ? pasted : safe_description(error.description()));
  }
}

}  // namespace walferry
