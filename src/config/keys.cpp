#include "config/keys.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "config/values.h"

namespace walferry::keys {
namespace {

constexpr auto kUrl = list("url");
constexpr std::array<std::pair<std::string_view, Words>, 14> kHomes = {{
    {"at the top of the file, before any section", kTop},
    {"under [sources.NAME], or at the top of the file", kAnySource},
    {"under [sources.NAME] or [destination]", kUrl},
    {"under [sources.NAME]", kOneSource},
    {"under [destination]", kDestination},
    {"under [destination]", kClickHouse},
    {"under [destination]", kClickHouseServer},
    {"under [destination]", kBigQuery},
    {R"(under [table."schema.table"])", kTable},
    {R"(under [unified."database.table"])", kUnified},
    {"under [local]", kLocal},
    {"under [load]", kLoad},
    {"under [stream]", kStream},
    {"under [dogstatsd]", kDogStatsd},
}};

bool has(Words list, std::string_view key) {
  return std::ranges::find(list, key) != list.end();
}

std::string advice_for(const Node& entry, Words known) {
  if (const auto meant = nearest_word(entry.key, known)) {
    return fmt::format("did you mean {}?", *meant);
  }
  for (const auto& [where, list] : kHomes) {
    if (has(list, entry.key)) return fmt::format("it belongs {}", where);
  }
  const bool dots_are_bare =
      entry.path.starts_with("unified.") || contains("." + entry.path, ".table.");
  if (entry.kind == Node::Kind::kTable && dots_are_bare) {
    return R"(a name with a dot needs quotes, as in [table."app.orders"] or [unified."db.orders"])";
  }
  return "the keys here are " + join_words(known, "and");
}

}  // namespace

void allow_only(const Node& section, std::initializer_list<Words> lists) {
  std::vector<std::string_view> known;
  for (const Words list : lists) known.insert(known.end(), list.begin(), list.end());
  for (const Node& entry : as_entries(section)) {
    if (!has(known, entry.key)) entry.refuse("unknown key; " + advice_for(entry, known));
  }
}

void forbid(const Node& section, Words list, std::string_view reason) {
  for (const Node& entry : section.children) {
    if (has(list, entry.key)) entry.refuse(fmt::format("{}; remove it", reason));
  }
}

}  // namespace walferry::keys
