#include "bigquery/encoding/value.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/error.h"
#include "bigquery/ddl/names.h"
#include "model/utf8.h"
#include "model/values.h"

namespace walferry::bigquery {
namespace {

// A type's first name is the one that is written.
constexpr std::array<std::pair<std::string_view, Scalar>, 15> kTypeNames{{
    {"INT64", Scalar::kInt64},
    {"NUMERIC", Scalar::kNumeric},
    {"BIGNUMERIC", Scalar::kBigNumeric},
    {"STRING", Scalar::kString},
    {"BOOL", Scalar::kBool},
    {"FLOAT64", Scalar::kFloat64},
    {"BYTES", Scalar::kBytes},
    {"DATE", Scalar::kDate},
    {"TIME", Scalar::kTime},
    {"DATETIME", Scalar::kDateTime},
    {"TIMESTAMP", Scalar::kTimestamp},
    {"JSON", Scalar::kJson},
    {"INTEGER", Scalar::kInt64},
    {"FLOAT", Scalar::kFloat64},
    {"BOOLEAN", Scalar::kBool},
}};

Scalar decimal_for(const Type& type) {
  if (type.precision == 0) return Scalar::kString;
  const int whole_digits = type.precision - type.scale;
  if (whole_digits <= 29 && type.scale <= 9) return Scalar::kNumeric;
  return whole_digits <= 38 && type.scale <= 38 ? Scalar::kBigNumeric : Scalar::kString;
}

// TIME cannot hold 24:00:00 and JSON rounds numbers, so both are text unless asked for.
Scalar default_scalar(const Type& type) {
  switch (type.kind) {
    case Kind::kBool: return Scalar::kBool;
    case Kind::kInt16:
    case Kind::kInt32:
    case Kind::kInt64:
    case Kind::kUInt32: return Scalar::kInt64;
    case Kind::kUInt64:
    case Kind::kMoney: return Scalar::kNumeric;
    case Kind::kFloat32:
    case Kind::kFloat64: return Scalar::kFloat64;
    case Kind::kNumeric: return decimal_for(type);
    case Kind::kBytes: return Scalar::kBytes;
    case Kind::kDate: return Scalar::kDate;
    case Kind::kTimestamp: return Scalar::kDateTime;
    case Kind::kTimestampTz: return Scalar::kTimestamp;
    default: return Scalar::kString;
  }
}

bool can_hold(Scalar scalar, const Type& type) {
  switch (scalar) {
    case Scalar::kString:
    case Scalar::kBytes: return true;
    case Scalar::kInt64:
    case Scalar::kNumeric:
    case Scalar::kBigNumeric: return is_exact_number(type.kind);
    case Scalar::kFloat64:
      return default_scalar(type) == scalar ||
             (is_exact_number(type.kind) && type.kind != Kind::kMoney);
    case Scalar::kTime: return type.kind == Kind::kTime;
    case Scalar::kDateTime:
    case Scalar::kTimestamp:
      return type.kind == Kind::kTimestamp || type.kind == Kind::kTimestampTz;
    case Scalar::kJson: return type.kind == Kind::kJson;
    default: return default_scalar(type) == scalar;
  }
}

std::string_view fault_of_override(std::optional<FieldType> type, const Type& source, bool key) {
  if (!type) return "is not a type that walferry writes to BigQuery";
  const bool as_text = *type == FieldType{Scalar::kString} || *type == FieldType{Scalar::kBytes};
  if (!as_text && (type->repeated != source.array || !can_hold(type->scalar, source))) {
    return "cannot hold its values";
  }
  return key && !is_key_type(*type) ? "cannot be part of a BigQuery primary key" : "";
}

constexpr std::int64_t kFirstDay = values::days_from_civil(1, 1, 1);
constexpr std::int64_t kLastDay = values::days_from_civil(9999, 12, 31);
constexpr std::int64_t kFirstMicro = kFirstDay * values::kMicrosPerDay;
constexpr std::int64_t kLastMicro = ((kLastDay + 1) * values::kMicrosPerDay) - 1;
constexpr Value kUnreadable{{}, "value of another type stored as NULL"};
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
  if (std::holds_alternative<std::monostate>(whole.stored)) return whole;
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

// The document as a JSON column would keep it, in a form that reading it back gives again. Spacing
// and the order of keys do not count as a change.
Value to_document(std::string_view text, std::string& scratch) {
  nlohmann::json document;
  DocumentBuilder builder(document);
  if (!nlohmann::json::sax_parse(text, &builder)) {
    return {{}, "JSON that BigQuery refuses stored as NULL"};
  }
  scratch = document.dump();
  return {scratch, builder.rule()};
}

}  // namespace

std::string type_name(FieldType type) {
  const auto* found = std::ranges::find_if(
      kTypeNames, [&](const auto& entry) { return entry.second == type.scalar; });
  return type.repeated ? fmt::format("ARRAY<{}>", found->first) : std::string(found->first);
}

std::optional<FieldType> parse_type(std::string_view name) {
  const std::string upper = absl::AsciiStrToUpper(std::string(name));
  for (const auto& [known, scalar] : kTypeNames) {
    if (upper == known) return FieldType{scalar, false};
    if (upper == fmt::format("ARRAY<{}>", known)) return FieldType{scalar, true};
  }
  return std::nullopt;
}

bool is_key_type(FieldType type) {
  return !type.repeated && type.scalar != Scalar::kFloat64 && type.scalar != Scalar::kBytes &&
         type.scalar != Scalar::kTime && type.scalar != Scalar::kJson;
}

bool is_exact_number(Kind kind) {
  return kind == Kind::kInt16 || kind == Kind::kInt32 || kind == Kind::kInt64 ||
         kind == Kind::kUInt32 || kind == Kind::kUInt64 || kind == Kind::kNumeric ||
         kind == Kind::kMoney;
}

bool is_key(const TableSpec& spec, std::size_t position) {
  return std::ranges::find(spec.key, position) != spec.key.end();
}

FieldType field_type(const TableSpec& spec, std::size_t position) {
  const Column& column = spec.columns[position];
  const bool key = is_key(spec, position);
  if (column.type_override.empty()) {
    const FieldType type{default_scalar(column.type), column.type.array};
    const bool as_text = (type.repeated && !spec.native_arrays) || (key && !is_key_type(type));
    return as_text ? FieldType{Scalar::kString} : type;
  }
  const std::optional<FieldType> type = parse_type(column.type_override);
  if (const std::string_view fault = fault_of_override(type, column.type, key); !fault.empty()) {
    fail(Fault::kConfig,
         "{}: column \"{}\" is {}, and \"{}\" {}; change or remove it in column_types (STRING "
         "holds everything)",
         spec.name.text(), column.name, column.type.name, column.type_override, fault);
  }
  return *type;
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
    case Scalar::kString: return to_string(text, scratch);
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
    case Scalar::kJson: return to_document(text, scratch);
  }
  return kUnreadable;
}

std::optional<std::string> sql_constant(FieldType type, const Type& source, std::string_view text) {
  // A view's text is limited, and holds each constant twice.
  constexpr std::size_t kLengthLimit = 1000;
  if (type.repeated || type.scalar == Scalar::kJson || text.size() > kLengthLimit) return {};
  std::string scratch;
  const Value value = convert(type.scalar, source, text, scratch);
  if (!value.rule.empty()) return {};

  std::string written;
  if (const auto* integer = std::get_if<std::int64_t>(&value.stored)) {
    if (type.scalar == Scalar::kBool) return *integer == 0 ? "FALSE" : "TRUE";
    if (type.scalar == Scalar::kDate) return fmt::format("DATE_FROM_UNIX_DATE({})", *integer);
    if (type.scalar == Scalar::kTimestamp) return fmt::format("TIMESTAMP_MICROS({})", *integer);
    return std::to_string(*integer);
  }
  if (const auto* real = std::get_if<double>(&value.stored)) {
    written = fmt::format("{}", *real);
  } else {
    written = std::get<std::string_view>(value.stored);
  }
  if (type.scalar == Scalar::kString) return quote_text(written);
  if (type.scalar == Scalar::kBytes) {
    return fmt::format("FROM_HEX('{}')", values::format_bytes(written).substr(2));
  }
  return fmt::format("CAST({} AS {})", quote_text(written), type_name(type));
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
  return cell;
}

}  // namespace walferry::bigquery
