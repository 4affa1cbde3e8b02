#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "check/bills.h"
#include "check/preflight.h"
#include "config/config.h"
#include "destination/destination.h"

// All that `check` finds. Nothing here changes either side.
namespace walferry::check {

struct SourcePlan {
  std::string name;
  std::size_t tables = 0;
  std::vector<std::string> statements;
  // How many of the tables have each Method.
  std::array<std::size_t, kMethodNames.size()> methods{};
  // See MethodChoice.
  std::vector<std::string> to_stream;
  std::vector<NotCopied> not_copied;
  // How many of the tables keep a history, and those that are asked to and cannot.
  std::size_t histories = 0;
  std::vector<NotCopied> no_history;
};

struct Checkup {
  // Problems first.
  std::vector<Finding> findings;
  std::vector<SourcePlan> sources;
  std::vector<std::string> destination_statements;
  std::vector<Estimate> estimates;

  [[nodiscard]] std::size_t problems() const {
    return std::ranges::count_if(findings, &Finding::is_problem);
  }
};

// With a null destination, `destination_error` says why there is none.
[[nodiscard]] Checkup examine(const Config& config, Destination* destination,
                              std::string destination_error);

// With `plan` the text is SQL, and the findings are its comments.
[[nodiscard]] std::string checkup_text(const Checkup& checkup, bool plan);
[[nodiscard]] std::string checkup_json(const Checkup& checkup, bool plan);

}  // namespace walferry::check
