#pragma once

#include <nlohmann/json_fwd.hpp>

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

}  // namespace walferry
