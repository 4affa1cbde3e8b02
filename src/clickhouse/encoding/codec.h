#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "clickhouse/encoding/pipe_forms.h"
#include "clickhouse/encoding/types.h"
#include "model/row_batch.h"
#include "model/schema.h"
#include "model/typing.h"
#include "model/values.h"

namespace walferry::clickhouse {

// How a stored value differs from the source's.
enum class Loss : std::uint8_t {
  kNone,
  kNaN,
  kUnreadable,
  kNull,
  kInfinite,
  kOutOfRange,
  kRounded,
  kNullArray,
  kFlattened,
  kBounds,
  // The enum has gained the label since the target was made.
  kUnknownLabel,
  // What is stored compares as the source's value does, and lacks only a detail: an interval's
  // months, trailing spaces, an SRID, a third coordinate, or the order and spelling of JSON.
  kRespelled,
};

// How the source writes what becomes an Array or a Map.
enum class Notation : std::uint8_t { kArray, kVector, kHstore, kJsonObject };

// Whether nothing is left of the value, so that NULL is stored where the type allows.
[[nodiscard]] constexpr bool leaves_nothing(Loss loss) {
  return loss == Loss::kNaN || loss == Loss::kUnreadable || loss == Loss::kNull ||
         loss == Loss::kUnknownLabel;
}

[[nodiscard]] std::string describe_loss(Loss loss, const StoredType& type);

// Turns a column's values, or its arrays' elements, from PostgreSQL's text to ClickHouse's bytes.
// Inserts, backfill defaults and digests all go through it, so they cannot disagree.
class Codec {
 public:
  Codec(const Type& source, StoredType stored, const Features& features);
  // For a column of a table, which has the type `stored` there.
  Codec(const TableSpec& spec, std::size_t position, StoredType stored, const Features& features);

  [[nodiscard]] const StoredType& type() const { return type_; }
  // Whether the bytes are those of a bytea, whose text is hexadecimal.
  [[nodiscard]] bool decodes_hex() const { return kind_ == Kind::kBytes; }

  // Whether a String's bytes are its text or, if it `trims`, that without its trailing spaces.
  [[nodiscard]] bool copies_text() const { return copies_text_; }
  [[nodiscard]] bool trims() const { return form_ == Form::kPadded; }
  [[nodiscard]] Notation notation() const { return notation_; }
  // Whether the text of a value with a Loss goes into kExactColumn.
  [[nodiscard]] bool keeps_exact() const { return keeps_exact_; }
  // Whether no other value is stored as one with this Loss is; see stand_in.cpp.
  [[nodiscard]] bool keeps_apart(Loss loss) const {
    return stands_in_ && loss != Loss::kUnreadable && loss != Loss::kUnknownLabel;
  }

  // Appends exactly one value, whatever the text. It is the type's zero if nothing is left.
  [[nodiscard]] Loss encode(std::string_view text, std::string& out) const;
  // The same for a type of a fixed width, into that many bytes of zero.
  [[nodiscard]] Loss encode_fixed(std::string_view text, char* out) const;
  // Whether a RowBatch's numbers are mostly stored as they are.
  [[nodiscard]] bool takes_numbers() const { return takes_numbers_; }
  // Stores a column's values from `row` on, into bytes of zero, for as long as they are numbers
  // that fit. Gives the row where that ends; a number there has to be encoded by its `number_text`.
  [[nodiscard]] std::size_t store_numbers(const RowBatch& rows, std::size_t column, std::size_t row,
                                          std::size_t end, char* out) const;
  [[nodiscard]] std::string number_text(std::int64_t number) const;
  // What stands for NULL where the type has none. That is zero, but for a pipe's Date32.
  void encode_zero(std::string& out) const { out += zero_; }
  void encode_zero(char* out) const { zero_.copy(out, width_); }
  [[nodiscard]] PipeForm pipe_form() const { return pipe_form_; }

  // PostgreSQL input text for a stored value; a string comes without its length.
  [[nodiscard]] std::string decode(std::string_view bytes) const;
  // The same, but an interval is its number of seconds.
  [[nodiscard]] std::string decode_plain(std::string_view bytes) const;

 private:
  [[nodiscard]] Loss encode_plain(std::string_view text, char* out) const;
  [[nodiscard]] Loss encode_interval(std::string_view text, char* out) const;
  [[nodiscard]] Loss encode_as_pipe(std::string_view text, char* out) const;
  [[nodiscard]] Loss encode_label(std::string_view text, char* out) const;
  [[nodiscard]] Loss encode_geometry(std::string_view text, std::string& out) const;
  [[nodiscard]] Loss encode_bytes(std::string_view text, std::string& out) const;
  void put_stand_in(std::string_view text, Loss loss, char* out) const;
  [[nodiscard]] Loss encode_string(std::string_view text, std::string& out) const;
  [[nodiscard]] Loss encode_integer(std::string_view text, char* out) const;
  [[nodiscard]] Loss encode_fitted_integer(std::string_view text, char* out) const;
  [[nodiscard]] Loss encode_float(std::string_view text, char* out) const;
  [[nodiscard]] Loss encode_decimal(std::string_view text, char* out) const;
  [[nodiscard]] Loss encode_date(std::string_view text, char* out) const;
  [[nodiscard]] Loss encode_timestamp(std::string_view text, char* out) const;
  [[nodiscard]] Loss clamp(std::int64_t& value) const;
  [[nodiscard]] std::string decode_timestamp(std::int64_t ticks) const;

  // Of the value or, in an Array or a Map, of an element.
  Kind kind_;
  Form form_;
  int modifier_;
  int source_scale_;
  Notation notation_;
  PipeForm pipe_form_ = PipeForm::kNone;
  StoredType type_;
  std::size_t width_;
  std::string zero_;
  std::map<std::string, std::int16_t, std::less<>> label_numbers_;
  bool copies_text_ = false;
  bool keeps_exact_ = false;
  bool stands_in_ = false;
  // The range of the type; of DateTime64, in microseconds.
  std::int64_t lowest_ = 0;
  std::int64_t highest_ = 0;
  // The RowBatch numbers that it holds, and what it multiplies them by.
  bool takes_numbers_;
  std::int64_t lowest_number_ = 0;
  std::int64_t highest_number_ = 0;
  std::int64_t number_factor_ = 1;
};

// The rules for NULL and for arrays, which the Native and RowBinary encoders share.
struct Encoded {
  Loss loss = Loss::kNone;
  bool null = false;
};

// `loss` is that of the value's text, or none for NULL.
[[nodiscard]] inline Encoded outcome(const Codec& codec, std::optional<Loss> loss) {
  const bool nullable = codec.type().nullable;
  if (!loss) return {nullable ? Loss::kNone : Loss::kNull, nullable};
  return {*loss, nullable && leaves_nothing(*loss) && !codec.keeps_apart(*loss)};
}

// Appends one value to `out`: the type's zero if the result is NULL.
[[nodiscard]] inline Encoded encode_cell(const Codec& codec, Cell cell, std::string& out) {
  if (cell) return outcome(codec, codec.encode(*cell, out));
  codec.encode_zero(out);
  return outcome(codec, std::nullopt);
}

// A batch's value as text, which lasts as long as `rows` and `scratch` stay as they are.
[[nodiscard]] inline Cell text_at(const Codec& codec, const RowBatch& rows, std::size_t row,
                                  std::size_t column, std::string& scratch) {
  const auto number = rows.number(row, column);
  if (!number) return rows.cell(row, column);
  scratch = codec.number_text(*number);
  return scratch;
}

// Encodes rows [begin, end) of a column as a type of a fixed width, into bytes of zero. Calls
// `unusual` with the row and its Encoded for each value that is NULL or not stored exactly.
template <typename Unusual>
void encode_fixed_column(const Codec& codec, const RowBatch& rows, std::size_t column,
                         std::size_t begin, std::size_t end, char* out, const Unusual& unusual) {
  const auto place = [&, width = codec.type().width()](std::size_t row) {
    return out + ((row - begin) * width);
  };
  std::string scratch;
  for (std::size_t row = begin; row < end; ++row) {
    if (rows.number(row, column)) row = codec.store_numbers(rows, column, row, end, place(row));
    if (row == end) break;
    const Cell cell = text_at(codec, rows, row, column, scratch);
    if (!cell) codec.encode_zero(place(row));
    const Encoded encoded =
        outcome(codec, cell ? std::optional(codec.encode_fixed(*cell, place(row))) : std::nullopt);
    if (encoded.null || encoded.loss != Loss::kNone) unusual(row, encoded);
  }
}

// What kExactColumn has for a value with a Loss. It lasts as `text_at` does.
[[nodiscard]] inline std::string_view exact_text_at(const Codec& codec, const RowBatch& rows,
                                                    std::size_t row, std::size_t column,
                                                    std::string& scratch) {
  return text_at(codec, rows, row, column, scratch).value_or(kExactNull);
}

}  // namespace walferry::clickhouse
