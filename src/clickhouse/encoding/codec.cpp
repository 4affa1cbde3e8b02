#include "clickhouse/encoding/codec.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>
#include <utility>

#include "clickhouse/encoding/binary.h"
#include "clickhouse/encoding/json.h"
#include "model/forms.h"

namespace walferry::clickhouse {
namespace {

using values::days_from_civil;
using values::kMicrosPerDay;

constexpr int kMicroDigits = 6;
constexpr std::array<std::int64_t, 7> kPowersOfTen = {1, 10, 100, 1000, 10'000, 100'000, 1'000'000};

std::pair<std::int64_t, std::int64_t> range_of(const StoredType& type, const Features& features) {
  constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
  const auto years = [](int first, int last) {
    return std::pair(days_from_civil(first, 1, 1) * kMicrosPerDay,
                     (days_from_civil(last + 1, 1, 1) * kMicrosPerDay) - 1);
  };
  switch (type.family) {
    case Family::kInt: return {~(kLargest >> (64 - type.bits)), kLargest >> (64 - type.bits)};
    case Family::kUInt: return {0, kLargest >> std::max(63 - type.bits, 0)};
    case Family::kDate: return {0, std::numeric_limits<std::uint16_t>::max()};
    case Family::kDate32: return {days_from_civil(1900, 1, 1), days_from_civil(2299, 12, 31)};
    case Family::kDateTime64:
      if (type.scale > kMicroDigits) return years(1900, 2261);
      return features.wide_timestamps ? years(1, 9999) : years(1900, 2299);
    case Family::kDecimal: {
      if (type.precision > std::numeric_limits<std::int64_t>::digits10) break;
      std::int64_t nines = 0;
      for (int digit = 0; digit < type.precision; ++digit) nines = (nines * 10) + 9;
      return {-nines, nines};
    }
    default: break;
  }
  return {~kLargest, kLargest};
}

Loss loss_of(values::DecimalFit fit) {
  switch (fit) {
    case values::DecimalFit::kExact: return Loss::kNone;
    case values::DecimalFit::kRounded: return Loss::kRounded;
    case values::DecimalFit::kOverflow: return Loss::kOutOfRange;
    case values::DecimalFit::kInfinite: return Loss::kInfinite;
    default: return Loss::kNaN;
  }
}

// Whether the type's bytes are a RowBatch's number for a value of `source`.
bool stores_numbers(const Type& source, const StoredType& type) {
  if (source.array) return false;
  switch (source.kind) {
    case Kind::kInt16:
    case Kind::kInt32:
    case Kind::kInt64: return type.family == Family::kInt || type.family == Family::kUInt;
    case Kind::kFloat32: return type.family == Family::kFloat && type.bits == 32;
    case Kind::kFloat64: return type.family == Family::kFloat && type.bits == 64;
    case Kind::kNumeric: return type.family == Family::kDecimal && type.scale == source.scale;
    case Kind::kDate:
      return type.family == Family::kDate || type.family == Family::kDate32 ||
             (type.family == Family::kDateTime64 && type.scale == 0);
    case Kind::kTime: return type.family == Family::kTime64;
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return type.family == Family::kDateTime64 && type.scale == kMicroDigits;
    default: return false;
  }
}

Notation notation_of(const Type& source) {
  if (source.array) return Notation::kArray;
  if (source.form == Form::kVector) return Notation::kVector;
  return source.form == Form::kHstore ? Notation::kHstore : Notation::kJsonObject;
}

Kind element_kind(const Type& source, const StoredType& type) {
  if (source.array) return type.array ? source.kind : Kind::kOther;
  if (!type.array) return source.kind;
  return source.form == Form::kVector ? Kind::kFloat32 : Kind::kText;
}

Form element_form(const Type& source, const StoredType& type) {
  const bool is_text = type.family == Family::kString;
  if (source.array != type.array) return Form::kPlain;
  return is_text == (source.form == Form::kInterval) ? Form::kPlain : source.form;
}

Type as_stored(const TableSpec& spec, std::size_t position, const Features& features) {
  Type type = spec.columns[position].type;
  const bool as_it_was = features.padded_keys && spec.columns[position].locates;
  type.form = stored_form(spec, position);
  if (as_it_was && type.form == Form::kPadded) type.form = Form::kPlain;
  return type;
}

// Sets the first `size` bytes of `value`. A size that the compiler knows needs no call.
template <typename Value>
void set_raw(char* out, const Value& value, std::size_t size = sizeof(Value)) {
  if (sizeof(Value) >= 8 && size == 8) {
    std::memcpy(out, &value, std::min<std::size_t>(8, sizeof value));
  } else if (sizeof(Value) >= 4 && size == 4) {
    std::memcpy(out, &value, std::min<std::size_t>(4, sizeof value));
  } else {
    std::memcpy(out, &value, size);
  }
}

template <typename Value>
Loss put_parsed(const std::optional<Value>& value, char* out) {
  if (value) set_raw(out, *value);
  return value ? Loss::kNone : Loss::kUnreadable;
}

// `converts` is whether the text came from another type, and so may have more digits.
template <typename Float>
Loss put_float(std::string_view text, bool converts, char* out) {
  const auto value = values::parse_number<Float>(text);
  set_raw(out, value.value_or(0));
  if (!value) return Loss::kUnreadable;
  const bool rounded = converts && std::isfinite(*value) && values::was_rounded(text, *value);
  return rounded ? Loss::kRounded : Loss::kNone;
}

std::int64_t get_signed(std::string_view bytes) {
  const std::size_t spare = 64 - (bytes.size() * 8);
  return static_cast<std::int64_t>(get_raw<std::uint64_t>(bytes) << spare) >> spare;
}

std::string decode_decimal(std::string_view bytes, int scale) {
  std::string wide(bytes);
  wide.resize(sizeof(values::Int256), (bytes.back() & 0x80) != 0 ? '\xFF' : '\0');
  return values::format_decimal(get_raw<values::Int256>(wide), scale);
}

}  // namespace

std::string describe_loss(Loss loss, const StoredType& type) {
  const std::string nothing = type.nullable ? "NULL" : "zero";
  switch (loss) {
    case Loss::kNone: break;
    case Loss::kNaN: return "NaN stored as " + nothing;
    case Loss::kUnreadable: return "value that the type cannot hold stored as " + nothing;
    case Loss::kNull: return "NULL stored as zero or empty";
    case Loss::kInfinite: return "infinity clamped to the type's range";
    case Loss::kOutOfRange: return "value out of range clamped to the type's range";
    case Loss::kRounded: return "value rounded to the type's precision";
    case Loss::kNullArray: return "NULL array stored as an empty array";
    case Loss::kFlattened: return "array of several dimensions flattened";
    case Loss::kBounds: return "array's lower bound dropped";
    case Loss::kUnknownLabel: return "label that the enum did not have yet stored as " + nothing;
    case Loss::kRespelled: return "value stored without a detail of its text";
  }
  return {};
}

Codec::Codec(const Type& source, StoredType stored, const Features& features)
    : kind_(element_kind(source, stored)),
      form_(element_form(source, stored)),
      modifier_(source.modifier),
      source_scale_(source.kind == Kind::kMoney ? values::money_scale(source) : source.scale),
      notation_(notation_of(source)),
      type_(std::move(stored)),
      width_(type_.width()),
      zero_(width_, '\0'),
      takes_numbers_(stores_numbers(source, type_)) {
  if (width_ == 0) put_string(zero_, type_.family == Family::kJson ? "{}" : "");
  for (const auto& [name, number] : type_.labels) label_numbers_.emplace(name, number);
  const bool converts = form_ == Form::kGeometry || form_ == Form::kGeography ||
                        (trims() && modifier_ == 0) || decodes_hex();
  copies_text_ = type_.family == Family::kString && !converts;
  std::tie(lowest_, highest_) = range_of(type_, features);
  const bool in_days = kind_ == Kind::kDate && type_.family == Family::kDateTime64;
  lowest_number_ = in_days ? lowest_ / kMicrosPerDay : lowest_;
  highest_number_ = in_days ? highest_ / kMicrosPerDay : highest_;
  if (in_days) number_factor_ = kMicrosPerDay / values::kMicrosPerSecond;
}

Codec::Codec(const TableSpec& spec, std::size_t position, StoredType stored,
             const Features& features)
    : Codec(as_stored(spec, position, features), std::move(stored), features) {
  keeps_exact_ = clickhouse::keeps_exact(spec, position);
  stands_in_ = keeps_exact_ && spec.columns[position].type_override.empty() &&
               std::ranges::count(spec.key, position) != 0;
  if (!spec.pipe_types) return;
  pipe_form_ = clickhouse::pipe_form(spec.columns[position].type, type_);
  copies_text_ = copies_text_ && pipe_form_ == PipeForm::kNone;
  if (type_.family == Family::kDate32) set_raw(zero_.data(), lowest_, width_);
}

std::size_t Codec::store_numbers(const RowBatch& rows, std::size_t column, std::size_t row,
                                 std::size_t end, char* out) const {
  if (!takes_numbers_) return row;
  return with_width(width_, [&](auto width) {
    char* place = out;
    const auto store = [&place, width, lowest = lowest_number_, highest = highest_number_,
                        factor = number_factor_](std::int64_t number) {
      if (number < lowest || number > highest) return false;
      number *= factor;
      const std::size_t size = std::min<std::size_t>(width, sizeof number);
      set_raw(place, number, size);
      if (number < 0) std::fill(place + size, place + width, '\xFF');
      place += width;
      return true;
    };
    return rows.visit_numbers(column, row, end, store);
  });
}

std::string Codec::number_text(std::int64_t number) const {
  std::string text;
  values::append_number({.kind = kind_, .scale = source_scale_}, number, text);
  return text;
}

Loss Codec::encode(std::string_view text, std::string& out) const {
  if (width_ == 0) return encode_string(text, out);
  encode_zero(out);
  return encode_fixed(text, out.data() + out.size() - width_);
}

Loss Codec::encode_fixed(std::string_view text, char* out) const {
  if (pipe_form_ != PipeForm::kNone) return encode_as_pipe(text, out);
  const Loss loss = form_ == Form::kInterval ? encode_interval(text, out) : encode_plain(text, out);
  // Values that differ only in a detail are equal at the source too.
  if (loss != Loss::kNone && loss != Loss::kRespelled && keeps_apart(loss)) {
    put_stand_in(text, loss, out);
  }
  return loss;
}

Loss Codec::encode_interval(std::string_view text, char* out) const {
  const auto interval = values::parse_interval(text);
  if (!interval) return Loss::kUnreadable;
  if (interval->infinite != 0) {
    return encode_plain(interval->infinite < 0 ? "-Infinity" : "Infinity", out);
  }
  const values::Int128 length = interval->length();
  const values::Int128 size = length < 0 ? -length : length;
  const std::string seconds =
      fmt::format("{}{}.{:06}", length < 0 ? "-" : "",
                  static_cast<std::int64_t>(size / values::kMicrosPerSecond),
                  static_cast<std::int64_t>(size % values::kMicrosPerSecond));
  const Loss loss = encode_plain(seconds, out);
  return loss == Loss::kNone && interval->months != 0 ? Loss::kRespelled : loss;
}

Loss Codec::encode_as_pipe(std::string_view text, char* out) const {
  if (pipe_form_ == PipeForm::kClock) {
    // What was read back from the table has its day already.
    const auto micros = values::parse_timestamp(text);
    return put_parsed(micros ? micros : values::parse_timestamp(fmt::format("1970-01-01 {}", text)),
                      out);
  }
  if (!text.ends_with("infinity")) return encode_plain(text, out);
  encode_zero(out);
  return Loss::kUnreadable;
}

Loss Codec::encode_label(std::string_view text, char* out) const {
  const auto found = label_numbers_.find(text);
  if (found == label_numbers_.end()) return Loss::kUnknownLabel;
  set_raw(out, found->second);
  return Loss::kNone;
}

Loss Codec::encode_plain(std::string_view text, char* out) const {
  switch (type_.family) {
    case Family::kString:
    case Family::kJson: break;
    case Family::kEnum: return encode_label(text, out);
    case Family::kInt:
    case Family::kUInt: return encode_integer(text, out);
    case Family::kFloat: return encode_float(text, out);
    case Family::kDecimal: return encode_decimal(text, out);
    case Family::kDate:
    case Family::kDate32: return encode_date(text, out);
    case Family::kDateTime64: return encode_timestamp(text, out);
    case Family::kBool: return put_parsed(values::parse_bool(text), out);
    case Family::kUuid: return put_parsed(values::parse_uuid(text), out);
    case Family::kTime64: return put_parsed(values::parse_time(text), out);
  }
  return Loss::kUnreadable;
}

Loss Codec::clamp(std::int64_t& value) const {
  if (value >= lowest_ && value <= highest_) [[likely]] {
    return Loss::kNone;
  }
  const bool infinite = value == values::kInfinity || value == values::kMinusInfinity;
  value = std::clamp(value, lowest_, highest_);
  return infinite ? Loss::kInfinite : Loss::kOutOfRange;
}

Loss Codec::encode_string(std::string_view text, std::string& out) const {
  if (type_.family == Family::kJson) {
    const bool fits = fits_json_type(text);
    fits ? put_string(out, text) : encode_zero(out);
    return fits ? Loss::kRespelled : Loss::kUnreadable;
  }
  if (decodes_hex()) return encode_bytes(text, out);
  if (pipe_form_ != PipeForm::kNone) {
    put_string(out, in_pipe_form(pipe_form_, text));
    return Loss::kNone;
  }
  if (form_ == Form::kGeometry || form_ == Form::kGeography) return encode_geometry(text, out);
  const std::string_view kept = trims() ? values::without_padding(text) : text;
  put_string(out, kept);
  // Only a declared length says how many spaces there were.
  return modifier_ == 0 && kept.size() != text.size() ? Loss::kRespelled : Loss::kNone;
}

Loss Codec::encode_geometry(std::string_view text, std::string& out) const {
  const auto geometry = values::parse_geometry(text);
  put_string(out, geometry ? std::string_view(geometry->wkt) : "");
  if (!geometry) return Loss::kUnreadable;
  return geometry->flattened || geometry->srid != modifier_ ? Loss::kRespelled : Loss::kNone;
}

Loss Codec::encode_bytes(std::string_view text, std::string& out) const {
  const std::size_t start = out.size();
  put_length(out, (std::max<std::size_t>(text.size(), 2) / 2) - 1);
  if (values::parse_bytes(text, out)) return Loss::kNone;
  out.resize(start);
  encode_zero(out);
  return Loss::kUnreadable;
}

Loss Codec::encode_integer(std::string_view text, char* out) const {
  const auto value = values::parse_integer(text);
  if (!value || *value < lowest_ || *value > highest_) return encode_fitted_integer(text, out);
  set_raw(out, *value, width_);
  return Loss::kNone;
}

// For all that is not a plain integer in range, and for the upper half of UInt64.
Loss Codec::encode_fitted_integer(std::string_view text, char* out) const {
  using values::Int128;
  if (const auto flag = values::parse_bool(text)) text = *flag ? "1" : "0";
  const auto number = values::parse_decimal(text, 38, 0);
  if (!number) return Loss::kUnreadable;
  const Int128 value =
      (Int128{static_cast<std::int64_t>(number->scaled[1])} << 64) | number->scaled[0];
  const Int128 highest = type_.family == Family::kUInt ? (Int128{1} << type_.bits) - 1 : highest_;
  const Int128 fitted = std::clamp<Int128>(value, lowest_, highest);
  set_raw(out, static_cast<std::uint64_t>(fitted), width_);
  const Loss loss = loss_of(number->fit);
  return fitted == value || loss == Loss::kInfinite ? loss : Loss::kOutOfRange;
}

Loss Codec::encode_float(std::string_view text, char* out) const {
  if (type_.bits == 32) return put_float<float>(text, kind_ != Kind::kFloat32, out);
  if (kind_ != Kind::kFloat32) return put_float<double>(text, kind_ != Kind::kFloat64, out);
  // The same value as the server gets when it widens a stored Float32.
  return put_parsed<double>(values::parse_number<float>(text), out);
}

Loss Codec::encode_decimal(std::string_view text, char* out) const {
  const auto number = kind_ == Kind::kMoney
                          ? values::parse_decimal(values::money_as_numeric(text, source_scale_),
                                                  type_.precision, type_.scale)
                          : values::parse_decimal(text, type_.precision, type_.scale);
  if (!number) return Loss::kUnreadable;
  set_raw(out, number->scaled, width_);
  return loss_of(number->fit);
}

Loss Codec::encode_date(std::string_view text, char* out) const {
  auto days = values::parse_date(text);
  if (!days) return Loss::kUnreadable;
  const Loss loss = clamp(*days);
  set_raw(out, *days, width_);
  return loss;
}

Loss Codec::encode_timestamp(std::string_view text, char* out) const {
  auto micros = values::parse_timestamp(text);
  if (!micros) {
    constexpr std::int64_t kFarthest = values::kInfinity / kMicrosPerDay;
    const auto days = values::parse_date(text);
    if (!days) return Loss::kUnreadable;
    micros = std::clamp(*days, -kFarthest, kFarthest) * kMicrosPerDay;
  }
  Loss loss = clamp(*micros);
  std::int64_t ticks = *micros;
  if (type_.scale > kMicroDigits) {
    ticks *= kPowersOfTen.at(type_.scale - kMicroDigits);
  } else if (type_.scale < kMicroDigits) {
    const std::int64_t unit = kPowersOfTen.at(kMicroDigits - type_.scale);
    const std::int64_t rest = ticks % unit;
    ticks = (ticks / unit) - (rest < 0 ? 1 : 0);
    if (rest != 0 && loss == Loss::kNone) loss = Loss::kRounded;
  }
  set_raw(out, ticks);
  return loss;
}

std::string Codec::decode(std::string_view bytes) const {
  if (form_ == Form::kGeometry || form_ == Form::kGeography) {
    return values::format_geometry(bytes, modifier_);
  }
  if (pipe_form_ == PipeForm::kClock) return values::format_timestamp(get_signed(bytes), true);
  std::string text = decode_plain(bytes);
  const auto seconds =
      form_ == Form::kInterval ? values::parse_decimal(text, 38, kMicroDigits) : std::nullopt;
  if (!seconds) return text;
  return values::format_interval(
      (values::Int128{static_cast<std::int64_t>(seconds->scaled[1])} << 64) | seconds->scaled[0]);
}

std::string Codec::decode_plain(std::string_view bytes) const {
  switch (type_.family) {
    case Family::kJson: return std::string(bytes);
    case Family::kEnum: {
      const auto label = std::ranges::find(type_.labels, get_signed(bytes), &Label::number);
      return label == type_.labels.end() ? "" : label->name;
    }
    case Family::kString: return decodes_hex() ? values::format_bytes(bytes) : std::string(bytes);
    case Family::kBool: return bytes[0] != 0 ? "true" : "false";
    case Family::kInt: return std::to_string(get_signed(bytes));
    case Family::kUInt: return std::to_string(get_raw<std::uint64_t>(bytes));
    case Family::kFloat:
      return type_.bits == 32 ? fmt::format("{}", get_raw<float>(bytes))
                              : fmt::format("{}", get_raw<double>(bytes));
    case Family::kDecimal: {
      const std::string text = decode_decimal(bytes, type_.scale);
      // An integer column takes no point, even before zeros.
      return kind_ >= Kind::kInt16 && kind_ <= Kind::kUInt64 ? text.substr(0, text.find('.'))
                                                             : text;
    }
    case Family::kUuid:
      return values::format_uuid(
          {get_raw<std::uint64_t>(bytes.substr(0, 8)), get_raw<std::uint64_t>(bytes.substr(8))});
    case Family::kDate: return values::format_date(get_raw<std::uint16_t>(bytes));
    case Family::kDate32: return values::format_date(get_signed(bytes));
    case Family::kDateTime64: return decode_timestamp(get_signed(bytes));
    case Family::kTime64: return values::format_time(get_signed(bytes));
  }
  return {};
}

std::string Codec::decode_timestamp(std::int64_t ticks) const {
  std::int64_t micros = 0;
  if (type_.scale > kMicroDigits) {
    micros = ticks / kPowersOfTen.at(type_.scale - kMicroDigits);
  } else if (__builtin_mul_overflow(ticks, kPowersOfTen.at(kMicroDigits - type_.scale), &micros)) {
    micros = ticks < 0 ? values::kMinusInfinity : values::kInfinity;
  }
  if (kind_ == Kind::kDate && micros % kMicrosPerDay == 0) {
    return values::format_date(micros / kMicrosPerDay);
  }
  return values::format_timestamp(micros, kind_ == Kind::kTimestampTz);
}

}  // namespace walferry::clickhouse
