#pragma once

#include <set>
#include <string>

#include "plan/exclusions.h"

// What the setting `columns` leaves out. No I/O.
//
// A column must be in the list for each name that its table answers to. A rename changes nothing:
// a column that was let in stays in, and one that was left out does not get in by a listed name.
namespace walferry {

// The most specific section for that name which has `columns`, or null.
[[nodiscard]] const TableRule* allow_list_of(const SourceConfig& source, const TableName& table);

// The lists that apply to one table.
class AllowLists {
 public:
  AllowLists(const SourceConfig& source, TableName table, const std::set<TableName>& other_names);

  [[nodiscard]] bool empty() const { return own_ == nullptr && others_.empty(); }
  // The section that leaves out a column of this name, or null.
  [[nodiscard]] const TableRule* omitting(const std::string& column) const;
  // Adds to `decision`, and brings `memory` up to date.
  void decide(const postgres::SourceTable& table, ExclusionRecord::Table& memory,
              Exclusions::Table& decision) const;

 private:
  // By a section that names the table exactly, which is how to overrule what is only inferred.
  [[nodiscard]] bool is_asked_for(const std::string& column) const;

  const SourceConfig& source_;
  TableName table_;
  const TableRule* own_;
  std::vector<const TableRule*> others_;
};

}  // namespace walferry
