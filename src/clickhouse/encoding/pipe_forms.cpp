#include "clickhouse/encoding/pipe_forms.h"

#include <fmt/format.h>

#include <cmath>
#include <vector>

#include "clickhouse/encoding/json.h"
#include "model/forms.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

bool is_time_of_day(const Type& source) {
  const std::string& name = source.name;
  const bool zoned = (name.starts_with("time ") || name.starts_with("time(")) &&
                     name.find("with time zone") != std::string::npos;
  return source.kind == Kind::kTime || (source.kind == Kind::kOther && zoned);
}

bool is_number(const StoredType& type) {
  return type.family == Family::kInt || type.family == Family::kUInt ||
         type.family == Family::kFloat || type.family == Family::kDecimal;
}

std::string interval_object(std::string_view text) {
  constexpr std::int64_t kMinute = 60 * values::kMicrosPerSecond;
  const auto interval = values::parse_interval(text);
  if (!interval || interval->infinite != 0) return std::string(text);
  std::string object = "{";
  const auto add = [&](std::string_view part, auto amount) {
    if (amount != 0) object += fmt::format(R"("{}":{},)", part, amount);
  };
  add("hours", interval->micros / (60 * kMinute));
  add("minutes", interval->micros / kMinute % 60);
  if (const std::int64_t micros = interval->micros % kMinute; micros != 0) {
    const std::string seconds = fmt::format("{}{}.{:06}", micros < 0 ? "-" : "",
                                            std::abs(micros) / values::kMicrosPerSecond,
                                            std::abs(micros) % values::kMicrosPerSecond);
    object += fmt::format(R"("seconds":{},)", without_trailing_zeros(seconds));
  }
  add("days", interval->days);
  add("months", interval->months % 12);
  add("years", interval->months / 12);
  return object + R"("valid":true})";
}

std::string hstore_object(std::string_view text) {
  std::vector<Cell> parts;
  std::string unescaped;
  if (!values::split_hstore(text, parts, unescaped)) return std::string(text);
  std::vector<JsonMember> members;
  for (std::size_t at = 0; at + 1 < parts.size(); at += 2) {
    JsonMember& member = members.emplace_back(JsonMember{std::string(parts[at].value_or(""))});
    member.is_string = true;
    if (const Cell value = parts[at + 1]) member.value = *value;
  }
  return compact_json(format_json_object(members));
}

std::string point_text(std::string_view text) {
  const std::size_t comma = text.find(',');
  if (!text.starts_with('(') || comma == std::string_view::npos) return std::string(text);
  const auto x = values::parse_number<double>(text.substr(1, comma - 1));
  const auto y = values::parse_number<double>(text.substr(comma + 1, text.size() - comma - 2));
  return x && y ? fmt::format("POINT({:f} {:f})", *x, *y) : std::string(text);
}

}  // namespace

PipeForm pipe_form(const Type& source, const StoredType& stored) {
  if (source.array != stored.array) return PipeForm::kNone;
  if (stored.family == Family::kString) {
    if (source.kind == Kind::kJson) return PipeForm::kJson;
    if (source.form == Form::kInterval) return PipeForm::kInterval;
    if (source.form == Form::kHstore) return PipeForm::kHstore;
    return source.name == "point" ? PipeForm::kPoint : PipeForm::kNone;
  }
  if (is_time_of_day(source)) {
    const bool as_usual = source.kind == Kind::kTime && stored.family == Family::kTime64;
    return as_usual ? PipeForm::kNone : PipeForm::kClock;
  }
  const bool moment = source.kind == Kind::kDate || source.kind == Kind::kTimestamp ||
                      source.kind == Kind::kTimestampTz;
  return moment ? PipeForm::kFinite : PipeForm::kNone;
}

std::string in_pipe_form(PipeForm form, std::string_view text) {
  switch (form) {
    case PipeForm::kJson: return compact_json(text);
    case PipeForm::kInterval: return interval_object(text);
    case PipeForm::kHstore: return hstore_object(text);
    case PipeForm::kPoint: return point_text(text);
    default: return std::string(text);
  }
}

bool pipe_column_takes(const Type& source, const StoredType& stored) {
  const bool has_time = stored.family == Family::kTime64 || stored.family == Family::kDateTime64;
  if (has_time && is_time_of_day(source)) return stored.scale == 6 && stored.array == source.array;
  // The pipe does not follow a change of type, so these are from before the column became text.
  if (source.kind == Kind::kText && stored.family != Family::kString) return false;
  return convertible(source, stored);
}

StoredType pipe_column_type(const Type& source, const StoredType& stored, StoredType usual) {
  if (usual.array == stored.array) usual.nullable = stored.nullable;
  if (!pipe_column_takes(source, stored)) return usual;
  return is_number(stored) && is_number(usual) ? widen(stored, usual).value_or(usual) : stored;
}

bool is_users_choice(const Type& source, const StoredType& stored, const StoredType& usual) {
  if (!pipe_column_takes(source, stored) || pipe_column_type(source, stored, usual) == stored)
    return false;
  const bool unbounded = source.kind == Kind::kNumeric && source.precision == 0;
  return stored.family == usual.family ? unbounded : stored.family != Family::kInt;
}

}  // namespace walferry::clickhouse
