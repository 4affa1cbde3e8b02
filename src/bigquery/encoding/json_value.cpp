#include "bigquery/encoding/json_value.h"

#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <vector>

#include "model/values.h"

namespace walferry::bigquery {
namespace {

// Builds the document, and notes what it loses. As in PostgreSQL, the last of equal keys counts.
class DocumentBuilder final : public nlohmann::json::json_sax_t {
 public:
  explicit DocumentBuilder(nlohmann::json& root) : slot_(&root) {}

  [[nodiscard]] std::string_view rule() const { return rule_; }

  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(std::int64_t value) override { return put(value); }
  bool number_unsigned(std::uint64_t value) override { return put(value); }
  bool string(std::string& value) override { return put(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(nlohmann::json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(nlohmann::json::array()); }
  bool end_object() override { return end_array(); }

  bool end_array() override {
    open_.pop_back();
    return true;
  }

  bool number_float(double value, const std::string& text) override {
    if (values::was_rounded(text, value)) rule_ = "JSON number rounded to FLOAT64";
    const bool whole = std::trunc(value) == value && std::abs(value) < 0x1p53;
    return whole ? put(static_cast<std::int64_t>(value)) : put(value);
  }

  bool key(std::string& name) override {
    if (open_.back()->contains(name)) rule_ = "repeated JSON key stored once";
    slot_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr std::size_t kDepthLimit = 500;

  bool put(nlohmann::json value) {
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }

  bool open(nlohmann::json container) {
    put(std::move(container));
    open_.push_back(slot_);
    return open_.size() <= kDepthLimit;
  }

  nlohmann::json* slot_;
  std::vector<nlohmann::json*> open_;
  std::string_view rule_;
};

}  // namespace

std::optional<StoredJson> stored_json(std::string_view text) {
  nlohmann::json document;
  DocumentBuilder builder(document);
  if (!nlohmann::json::sax_parse(text, &builder)) return std::nullopt;
  return StoredJson{document.dump(), builder.rule()};
}

}  // namespace walferry::bigquery
