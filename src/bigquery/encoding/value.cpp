#include "bigquery/encoding/value.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/each_of.h"
#include "base/error.h"
#include "bigquery/encoding/document.h"
#include "model/forms.h"
#include "model/utf8.h"

namespace walferry::bigquery {
namespace {

constexpr std::int64_t kFirstDay = values::days_from_civil(1, 1, 1);
constexpr std::int64_t kLastDay = values::days_from_civil(9999, 12, 31);
constexpr std::int64_t kFirstMicro = kFirstDay * values::kMicrosPerDay;
constexpr std::int64_t kLastMicro = ((kLastDay + 1) * values::kMicrosPerDay) - 1;
constexpr std::string_view kNullArray = "NULL array stored as empty";
constexpr std::string_view kUnpadded = "trailing spaces dropped";
constexpr std::string_view kRespelledJson = "JSON spelled otherwise";
constexpr std::string_view kWithoutSrid = "shape stored without its SRID";
constexpr Value kOutOfRange{{}, "number out of range stored as NULL"};

Value to_decimal(std::string_view text, int precision, int scale, std::string& scratch) {
  const std::optional<values::Decimal> number = values::parse_decimal(text, precision, scale);
  if (!number) return kUnreadable;
  if (number->fit == values::DecimalFit::kNaN) return {{}, "NaN stored as NULL"};
  if (number->fit == values::DecimalFit::kInfinite) return {{}, "infinity stored as NULL"};
  if (number->fit == values::DecimalFit::kOverflow) return kOutOfRange;
  scratch = values::format_decimal(number->scaled, scale);
  if (scale > 0) {
    scratch.erase(scratch.find_last_not_of('0') + 1);
    if (scratch.back() == '.') scratch.pop_back();
  }
  return {scratch, number->fit == values::DecimalFit::kRounded ? "surplus digits rounded" : ""};
}

Value to_integer(std::string_view text, std::string& scratch) {
  if (const auto number = values::parse_number<std::int64_t>(text)) return {*number};
  const Value whole = to_decimal(text, std::numeric_limits<std::int64_t>::digits10 + 1, 0, scratch);
  if (whole.is_null()) return whole;
  const auto number = values::parse_number<std::int64_t>(scratch);
  return number ? Value{*number, whole.rule} : kOutOfRange;
}

Value to_float(std::string_view text, Kind source) {
  const std::optional<double> number = values::parse_number<double>(text);
  if (!number) return kOutOfRange;
  const bool rounded = is_exact_number(source) && values::was_rounded(text, *number);
  return {*number, rounded ? "rounded to FLOAT64" : ""};
}

Value clamped(std::optional<std::int64_t> number, std::int64_t first, std::int64_t last) {
  if (!number) return kUnreadable;
  const std::int64_t kept = std::clamp(*number, first, last);
  return {kept, kept == *number ? "" : "clamped to the years 1 to 9999"};
}

Value to_datetime(std::string_view text, std::string& scratch) {
  Value value = clamped(values::parse_timestamp(text), kFirstMicro, kLastMicro);
  if (const auto* micros = std::get_if<std::int64_t>(&value.stored)) {
    scratch = values::format_timestamp(*micros, false);
    value.stored = scratch;
  }
  return value;
}

Value to_time(std::string_view text, std::string& scratch) {
  const std::optional<std::int64_t> micros = values::parse_time(text);
  if (!micros) return kUnreadable;
  scratch = values::format_time(std::min(*micros, values::kMicrosPerDay - 1));
  return {scratch, *micros < values::kMicrosPerDay ? "" : "24:00:00 stored as 23:59:59.999999"};
}

Value to_string(std::string_view text, std::string& scratch) {
  if (is_ascii(text) || utf8::is_valid(text)) return {text};
  scratch = replace_bytes(text, [](char32_t) { return true; }, [](char) { return "\uFFFD"; });
  return {scratch, "invalid UTF-8 replaced with U+FFFD"};
}

Value to_bytes(std::string_view text, std::string& scratch) {
  scratch.clear();
  return values::parse_bytes(text, scratch) ? Value{scratch} : kUnreadable;
}

// As in "1-2 -3 4:05:06.7": years and months, days, and a time.
Value to_interval(std::string_view text, std::string& scratch) {
  constexpr std::int64_t kMostMonths = 120'000;
  constexpr std::int64_t kMostDays = 3'660'000;
  constexpr std::int64_t kMostMicros = kMostDays * values::kMicrosPerDay;
  const std::optional<values::Interval> interval = values::parse_interval(text);
  if (!interval) return kUnreadable;
  const auto& [months, days, micros, infinite] = *interval;
  if (infinite != 0 || std::abs(months) > kMostMonths || std::abs(days) > kMostDays ||
      micros < -kMostMicros || micros > kMostMicros) {
    return {{}, "interval out of range stored as NULL"};
  }
  scratch = fmt::format("{}{}-{} {} {}{}", months < 0 ? "-" : "", std::abs(months) / 12,
                        std::abs(months) % 12, days, micros < 0 ? "-" : "",
                        values::format_time(std::abs(micros)));
  return {scratch};
}

std::string interval_text(const std::string& cell) {
  const std::vector<std::string> parts = absl::StrSplit(cell, ' ');
  if (parts.size() == 3) {
    const auto sign = [&](std::size_t part) { return parts[part].starts_with('-') ? "-" : ""; };
    const std::vector<std::string> calendar = absl::StrSplit(parts[0], '-', absl::SkipEmpty());
    const std::vector<std::string> clock = absl::StrSplit(parts[2], ':');
    if (calendar.size() == 2 && clock.size() == 3) {
      const bool one_digit = std::min(clock[2].find('.'), clock[2].size()) == 1;
      return fmt::format("{0}{1} years {0}{2} mons {3} days {4}:{5:0>2}:{6}{7}", sign(0),
                         calendar[0], calendar[1], parts[1], clock[0], clock[1],
                         one_digit ? "0" : "", clock[2]);
    }
  }
  fail(Fault::kRejected, "BigQuery sent \"{}\" for an interval", cell.substr(0, 64));
}

Value to_wkt(std::string_view text, const Type& source, std::string& scratch) {
  std::optional<values::Geometry> shape = values::parse_geometry(text);
  if (!shape) return {{}, "shape that BigQuery lacks stored as NULL"};
  const bool other_srid = shape->srid != source.modifier;
  // Any SRID of a geography has longitudes and latitudes, and a geometry with none may have.
  if (other_srid && source.form == Form::kGeometry && shape->srid != 0) {
    return {{}, "shape in other coordinates stored as NULL"};
  }
  scratch = std::move(shape->wkt);
  if (shape->flattened) return {scratch, "shape stored without its Z and M"};
  return {scratch, other_srid ? kWithoutSrid : ""};
}

Value to_text(std::string_view text, const Type& source, std::string& scratch) {
  if (source.form == Form::kGeometry || source.form == Form::kGeography) {
    return to_wkt(text, source, scratch);
  }
  if (source.form != Form::kPadded) return to_string(text, scratch);
  Value value = to_string(values::without_padding(text), scratch);
  if (source.modifier == 0 && text.ends_with(' ') && value.rule.empty()) value.rule = kUnpadded;
  return value;
}

Value to_json(std::string_view text, const Type& source, std::string& scratch) {
  std::string replaced;
  const Value valid = to_string(text, replaced);
  text = std::get<std::string_view>(valid.stored);
  Value value =
      source.form == Form::kHstore ? hstore_to_document(text, scratch) : to_document(text, scratch);
  if (value.rule.empty()) value.rule = valid.rule;
  // Unlike a jsonb, a json is its text, with the spacing and the order of keys.
  const bool spelled = source.name == "json" || source.name == "json[]";
  if (spelled && value.rule.empty() && scratch != text) value.rule = kRespelledJson;
  return value;
}

std::string element_text(Scalar scalar, const Type& source, std::string stored) {
  if (std::string text; scalar == Scalar::kBytes && source.kind != Kind::kBytes) {
    if (values::parse_bytes(stored, text)) return text;
  }
  switch (source.form) {
    case Form::kHstore: return document_to_hstore(stored);
    case Form::kGeometry:
    case Form::kGeography: return values::format_geometry(stored, source.modifier);
    default: return stored;
  }
}

}  // namespace

bool changes_answers(std::string_view rule) {
  return rule != kNullArray && rule != kUnpadded && rule != kRespelledJson && rule != kWithoutSrid;
}

Value convert(Scalar scalar, const Type& source, std::string_view text, std::string& scratch) {
  if (source.kind == Kind::kMoney && scalar != Scalar::kString && scalar != Scalar::kBytes) {
    return convert(scalar, {Kind::kNumeric},
                   values::money_as_numeric(text, values::money_scale(source)), scratch);
  }
  switch (scalar) {
    case Scalar::kInt64: return to_integer(text, scratch);
    case Scalar::kNumeric: return to_decimal(text, 38, 9, scratch);
    case Scalar::kBigNumeric: return to_decimal(text, 76, 38, scratch);
    case Scalar::kString:
    case Scalar::kGeography: return to_text(text, source, scratch);
    case Scalar::kBool: {
      const std::optional<bool> flag = values::parse_bool(text);
      return flag ? Value{std::int64_t{*flag ? 1 : 0}} : kUnreadable;
    }
    case Scalar::kFloat64: return to_float(text, source.kind);
    case Scalar::kBytes: return source.kind == Kind::kBytes ? to_bytes(text, scratch) : Value{text};
    case Scalar::kDate: return clamped(values::parse_date(text), kFirstDay, kLastDay);
    case Scalar::kTime: return to_time(text, scratch);
    case Scalar::kDateTime: return to_datetime(text, scratch);
    case Scalar::kTimestamp: return clamped(values::parse_timestamp(text), kFirstMicro, kLastMicro);
    case Scalar::kJson: return to_json(text, source, scratch);
    case Scalar::kInterval: return to_interval(text, scratch);
  }
  return kUnreadable;
}

std::string_view ArrayConverter::convert(Scalar scalar, const Type& source, Cell text,
                                         const std::function<void(const Value&)>& take) {
  if (!text) return kNullArray;
  const bool vector = source.form == Form::kVector;
  if (vector ? !values::split_vector(*text, numbers_) : !splitter_.split(*text)) {
    return "value of another type stored as an empty array";
  }
  std::string_view rule;
  if (!vector && splitter_.has_bounds()) rule = "array bounds dropped";
  if (!vector && splitter_.dimensions() > 1) rule = "array flattened to one dimension";
  for (const Cell& element : vector ? numbers_ : splitter_.elements()) {
    const Value value = element ? bigquery::convert(scalar, source, *element, scratch_) : Value{};
    if (value.is_null()) {
      rule = "array element that is NULL or does not fit dropped";
      continue;
    }
    take(value);
    if (rule.empty()) rule = value.rule;
  }
  return rule;
}

Value extreme(Scalar scalar, bool highest, std::string& scratch) {
  using Limits = std::numeric_limits<std::int64_t>;
  const auto nines = [&](std::size_t whole, std::size_t fraction) {
    scratch = (highest ? "" : "-") + std::string(whole, '9') + "." + std::string(fraction, '9');
    return Value{scratch};
  };
  switch (scalar) {
    case Scalar::kInt64: return {highest ? Limits::max() : Limits::min()};
    case Scalar::kNumeric: return nines(29, 9);
    case Scalar::kBigNumeric: return nines(38, 38);
    default: return convert(scalar, {}, highest ? "infinity" : "-infinity", scratch);
  }
}

std::string postgres_text(Scalar scalar, std::string cell) {
  if (std::string bytes; scalar == Scalar::kBytes) {
    if (absl::Base64Unescape(cell, &bytes)) return values::format_bytes(bytes);
    fail(Fault::kRejected, "BigQuery sent BYTES that are not base64");
  }
  if (scalar == Scalar::kTimestamp) {
    const auto micros = values::parse_number<std::int64_t>(cell);
    if (micros) return values::format_timestamp(*micros, true);
    fail(Fault::kRejected, "BigQuery sent \"{}\" for a timestamp", cell.substr(0, 64));
  }
  if (scalar == Scalar::kDateTime) std::ranges::replace(cell, 'T', ' ');
  return scalar == Scalar::kInterval ? interval_text(cell) : cell;
}

std::string source_text(FieldType type, const Type& source, std::string stored) {
  if (!type.repeated) return element_text(type.scalar, source, std::move(stored));
  values::ArraySplitter splitter;
  if (!splitter.split(stored)) return stored;
  const auto elements = each_of(splitter.elements(), [&](Cell element) {
    return std::optional(element_text(type.scalar, source, std::string(element.value_or(""))));
  });
  return source.form == Form::kVector ? values::format_vector(elements)
                                      : values::format_array(elements);
}

}  // namespace walferry::bigquery
