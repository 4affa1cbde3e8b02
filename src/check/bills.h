#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "check/preflight.h"
#include "destination/bill.h"
#include "observe/json.h"

// What `check` says that the destination will bill.
namespace walferry::check {

struct Estimate {
  TableName name;  // In the destination. The members of a unified table have one between them.
  TableUsage usage;
  TableBill bill;
};

// The dearest first. Empty where queries are not billed. Adds a notice for each table that is dear,
// and for each source whose statistics cannot be read.
[[nodiscard]] std::vector<Estimate> estimate_bills(const Config& config, const Preflight& flight,
                                                   const Destination& destination,
                                                   std::vector<Finding>& findings);
// Each line starts with `lead`.
[[nodiscard]] std::string bills_text(const std::vector<Estimate>& estimates, std::string_view lead);
[[nodiscard]] observe::Json estimate_json(const Estimate& estimate);

}  // namespace walferry::check
