#pragma once

#include <algorithm>

#include "base/error.h"
#include "cli/command.h"
#include "config/load.h"
#include "config/words.h"

// The arguments that several commands share.
namespace walferry::cli {

// -c, and the flags that take a file's place: --source, --destination, --tables and so on.
void declare_setup(Arguments& arguments, ConfigFlags& flags);
// Those of them that say what is copied, and to where.
void declare_copy(Arguments& arguments, ConfigFlags& flags);
void declare_listen(Arguments& arguments, ConfigFlags& flags);
void declare_logging(Arguments& arguments, ConfigFlags& flags);

// The sources of these names, or all for none. Throws kConfig for a name that is not there.
template <typename Source>
[[nodiscard]] std::vector<Source> choose_sources(const std::vector<Source>& sources,
                                                 const std::vector<std::string>& names) {
  std::vector<std::string_view> known;
  std::vector<Source> chosen;
  for (const Source& source : sources) {
    known.emplace_back(source.name);
    if (names.empty() || std::ranges::count(names, source.name) != 0) chosen.push_back(source);
  }
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) != 0) continue;
    fail(Fault::kConfig, "there is no source {}; choose {}", shown(name), join_words(known, "or"));
  }
  return chosen;
}

}  // namespace walferry::cli
