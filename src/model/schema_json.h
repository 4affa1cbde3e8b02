#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "model/schema.h"
#include "model/version.h"

// The stored form of the model. Released readers depend on it: add fields, never change one.
namespace walferry {

void to_json(nlohmann::json& json, const Version& version);
void from_json(const nlohmann::json& json, Version& version);
void to_json(nlohmann::json& json, const TableName& name);
void from_json(const nlohmann::json& json, TableName& name);
void to_json(nlohmann::json& json, const Column& column);
void from_json(const nlohmann::json& json, Column& column);
void to_json(nlohmann::json& json, const TableSpec& spec);
void from_json(const nlohmann::json& json, TableSpec& spec);

// JSON whose strings may hold any bytes, as a SQL_ASCII database's names and labels do. A byte that
// is no UTF-8 is written as a NUL and two hex digits. PostgreSQL's text has no NUL, so all other
// strings are written as they are.
[[nodiscard]] std::string dump_exactly(nlohmann::json value);
// Throws what nlohmann::json::parse does.
[[nodiscard]] nlohmann::json parse_exactly(std::string_view text);

}  // namespace walferry
