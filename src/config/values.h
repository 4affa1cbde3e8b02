#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "config/node.h"
#include "config/pattern.h"
#include "config/words.h"

// What a setting's value means. Each function fills in variables, and refuses the node if its
// value is not of that form.
namespace walferry {

// Calls `action`, and puts the node's place before the message of any Error from it.
template <typename Action>
auto at_place(const Node& node, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    node.refuse(error.what());
  }
}

// Not empty.
[[nodiscard]] std::string as_text(const Node& node);
[[nodiscard]] std::string as_url(const Node& node);
// One for which `check` does not throw.
[[nodiscard]] std::string as_checked_url(const Node& node,
                                         const std::function<void(const std::string&)>& check);
[[nodiscard]] std::string as_template(const Node& node);
// The path of a file or folder that exists.
[[nodiscard]] std::string as_file(const Node& node);
[[nodiscard]] std::string as_folder(const Node& node);
[[nodiscard]] bool as_bool(const Node& node);
[[nodiscard]] std::uint64_t as_integer(const Node& node, std::uint64_t least, std::uint64_t most);
[[nodiscard]] double as_real(const Node& node, double least, double most);
[[nodiscard]] std::uint64_t as_size(const Node& node, std::uint64_t least, std::uint64_t most);
[[nodiscard]] std::chrono::milliseconds as_duration(const Node& node,
                                                    std::chrono::milliseconds least,
                                                    std::chrono::milliseconds most);
[[nodiscard]] std::chrono::seconds as_seconds(const Node& node, std::chrono::seconds most);
[[nodiscard]] TablePattern as_pattern(const Node& node);

// A single value counts as a list of one.
[[nodiscard]] std::vector<const Node*> as_list(const Node& node);
// With no repeats.
[[nodiscard]] std::vector<std::string> as_texts(const Node& node);
[[nodiscard]] const std::vector<Node>& as_entries(const Node& node);

// Whether the value is this word, for settings that take a word or a quantity.
[[nodiscard]] bool is_word(const Node& node, std::string_view word);
[[nodiscard]] std::size_t as_word(const Node& node, Words words);

// Like `as`, but gives none for "auto".
[[nodiscard]] auto or_auto(auto as) {
  return [as](const Node& node, const auto&... more) {
    return is_word(node, "auto") ? std::nullopt : std::optional(as(node, more...));
  };
}

// `words` are in the order of the enumeration.
template <typename Enumeration>
[[nodiscard]] Enumeration as_choice(const Node& node, Words words) {
  return static_cast<Enumeration>(as_word(node, words));
}

// Fills in each ${NAME} from the environment; $${ is a literal ${. Throws kConfig if one is unset.
[[nodiscard]] std::string expand_variables(std::string_view text);

// The same for a URL or a libpq keyword string. A variable that stands for a user, a password or
// a parameter's value is escaped, so it may hold any character.
[[nodiscard]] std::string expand_url_variables(std::string_view text);

}  // namespace walferry
