#pragma once

#include <functional>
#include <type_traits>
#include <vector>

namespace walferry {

// What `make` gives for each of `items`, in their order.
[[nodiscard]] auto each_of(const auto& items, const auto& make) {
  std::vector<std::decay_t<decltype(std::invoke(make, *items.begin()))>> results;
  results.reserve(items.size());
  for (const auto& item : items) results.push_back(std::invoke(make, item));
  return results;
}

}  // namespace walferry
