#include "verify/source_keys.h"

#include <cstdint>
#include <cstring>

#include "model/values.h"

namespace walferry::verify {
namespace {

// A number is followed by a NUL, which no single text can hold.
constexpr std::size_t kNumberBytes = sizeof(std::int64_t) + 1;

}  // namespace

KeyList source_keys(const TableSpec& spec, const RowBatch& rows) {
  KeyList keys;
  std::size_t row = 0;
  std::string scratch;
  if (spec.key.size() == 1) {
    scratch.resize(rows.rows() * kNumberBytes);
    char* out = scratch.data();
    const auto put = [&out](std::int64_t number) {
      std::memcpy(out, &number, sizeof number);
      out += kNumberBytes;
      return true;
    };
    row = rows.visit_numbers(spec.key.front(), 0, rows.rows(), put);
    keys.add_each({scratch.data(), row * kNumberBytes}, kNumberBytes);
  }
  for (; row < rows.rows(); ++row) keys.add(join_key(spec, rows, row, scratch));
  return keys;
}

std::string source_key_text(const TableSpec& spec, std::string key) {
  if (spec.key.size() != 1 || !key.ends_with('\0')) return key;
  std::int64_t number = 0;
  std::memcpy(&number, key.data(), sizeof number);
  std::string text;
  values::append_number(spec.columns[spec.key.front()].type, number, text);
  return text;
}

}  // namespace walferry::verify
