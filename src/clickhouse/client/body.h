#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace walferry::clickhouse {

// A request's content, made piece by piece as it is sent.
class Body {
 public:
  virtual ~Body() = default;
  // Empty at the end. A piece lasts until the next call.
  [[nodiscard]] virtual std::string_view next() = 0;
};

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
