#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "http/client.h"

namespace walferry::clickhouse {

class TextBody final : public Body {
 public:
  explicit TextBody(std::string_view text) : text_(text) {}
  [[nodiscard]] std::string_view next() override { return std::exchange(text_, {}); }

 private:
  std::string_view text_;
};

// `plain` as one zstd frame. `plain` must outlive the result.
[[nodiscard]] std::unique_ptr<Body> compress(Body& plain);

}  // namespace walferry::clickhouse
