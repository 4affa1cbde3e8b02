// Whatever a value's text, its column stays well formed, and a value stored exactly is named
// exactly.
#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "clickhouse/encoding/binary.h"
#include "clickhouse/encoding/digest.h"
#include "clickhouse/encoding/native.h"

namespace walferry::clickhouse {
namespace {

constexpr std::array<std::string_view, 18> kTypes = {
    "String",  "Bool",          "Int8",          "Int64",           "UInt32",    "UInt64",
    "Float32", "Float64",       "Decimal(9, 2)", "Decimal(76, 30)", "UUID",      "Date",
    "Date32",  "DateTime64(0)", "DateTime64(6)", "DateTime64(9)",   "Time64(6)", "Decimal(20, 0)"};

void expect(bool holds) {
  if (!holds) std::abort();
}

void check_codec(const Codec& codec, Kind kind, std::string_view text) {
  std::string bytes;
  const Loss loss = codec.encode(text, bytes);
  std::string_view in = bytes;
  const std::size_t width = codec.type().width();
  const auto value = width == 0 ? take_string(in) : take_bytes(in, width);
  expect(value && in.empty());
  const std::string name = codec.decode(*value);
  // A NaN has many forms, and an integer column's values have no fraction.
  const bool ambiguous = codec.type().family == Family::kFloat ||
                         (codec.type().family == Family::kDecimal && kind != Kind::kNumeric);
  if (loss != Loss::kNone || ambiguous) return;
  std::string again;
  expect(codec.encode(name, again) == Loss::kNone && again == bytes);
}

// Steps over one column of a one-row block.
void skip_column(std::string_view& in, const StoredType& type) {
  expect(take_string(in) && take_string(in) == type.text());
  const std::uint64_t count = type.array ? get_raw<std::uint64_t>(take_bytes(in, 8).value()) : 1;
  expect(!type.nullable || take_bytes(in, count));
  for (std::uint64_t at = 0; at < count; ++at) {
    expect((type.width() == 0 ? take_string(in) : take_bytes(in, type.width())).has_value());
  }
}

void check_block(const Type& source, const Codec& codec, std::string_view text) {
  const TableTarget target({.columns = {{.name = "v", .type = source}}}, "", {}, {codec});
  RowBatch rows(1);
  rows.add_row({}, false);
  rows.add(text);
  const Delivery delivery{&target, &rows};
  std::vector<std::vector<Alteration>> alterations;
  const auto body = native_body("", {&delivery, 1}, alterations);
  std::string sent;
  for (auto piece = body->next(); !piece.empty(); piece = body->next()) sent += piece;
  std::string_view in = sent;
  expect(take_bytes(in, 3) == "\n\3\1");
  skip_column(in, codec.type());
  expect(take_string(in) == "_version" && digest_rows(target, rows).size() == 1);
}

void check_encoder(const std::uint8_t* choices, std::string_view text) {
  const auto kind = static_cast<Kind>(choices[0] % (static_cast<int>(Kind::kOther) + 1));
  StoredType stored = parse_type(kTypes.at(choices[1] % kTypes.size())).value();
  stored.nullable = (choices[2] & 1) != 0;
  stored.array = (choices[2] & 2) != 0;
  const Type source{.kind = kind, .array = stored.array};
  if (!convertible(source, stored)) return;
  const Codec codec(source, stored, {.wide_timestamps = (choices[2] & 4) != 0});
  check_codec(codec, kind, text);
  check_block(source, codec, text);
}

}  // namespace
}  // namespace walferry::clickhouse

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 3) return 0;
  walferry::clickhouse::check_encoder(data, {reinterpret_cast<const char*>(data) + 3, size - 3});
  return 0;
}
