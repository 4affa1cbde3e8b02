#pragma once

#include <string>

#include "destination/destination.h"
#include "state/record.h"

// State as the destination stores it: JSON documents under "<slot name>/". Every later release
// must read what a released one wrote.
namespace walferry {

constexpr int kStateFormat = 2;

[[nodiscard]] StateEntry encode_state(const std::string& slot, const Checkpoint& checkpoint);
[[nodiscard]] StateEntry encode_state(const std::string& slot, const TableRecord& table);
[[nodiscard]] StateEntry encode_state(const std::string& slot, const Requests& requests);
[[nodiscard]] StateEntry encode_state(const std::string& slot, const ExclusionRecord& exclusions);
[[nodiscard]] StateEntry encode_owner(const std::string& slot, const std::string& owner);
[[nodiscard]] StateEntry erase_state(const std::string& slot, const TableKey& table);
// Passes over an erased key. Throws kConfig for an entry that is damaged or from a newer release.
void decode_state(const std::string& slot, const StateEntry& entry, SourceRecord& record);

}  // namespace walferry
