#pragma once

#include <string>
#include <string_view>

namespace walferry {

// Fills in each ${NAME} from the environment; $${ is a literal ${. Throws kConfig if one is unset.
[[nodiscard]] std::string expand_variables(std::string_view text);

// The same for a URL or a libpq keyword string. A variable that stands for a user, a password or
// a parameter's value is escaped, so it may hold any character.
[[nodiscard]] std::string expand_url_variables(std::string_view text);

}  // namespace walferry
