#pragma once

#include <string_view>
#include <vector>

namespace walferry::observe {

struct PageFile {
  std::string_view name;
  std::string_view content;
};

// The folder web/ and the chart library, which the build compiles in.
[[nodiscard]] std::vector<PageFile> page_files();

}  // namespace walferry::observe
