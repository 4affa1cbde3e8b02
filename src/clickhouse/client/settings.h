#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What a server and the user's profile let walferry set. No I/O.
namespace walferry::clickhouse {

using Settings = std::vector<std::pair<std::string_view, std::string>>;

// A row of system.settings or system.merge_tree_settings.
struct Constraint {
  std::string value;
  bool fixed = false;
  std::string min;  // These two are empty where there is no bound.
  std::string max;

  // The allowed value that is nearest to `wanted`.
  [[nodiscard]] std::string nearest(const std::string& wanted) const;
};

// With it, a query keeps the first list of a table's parts that it takes, even for view().
constexpr std::string_view kSharedParts = "enable_shared_storage_snapshot_in_query";

// Where a setting is needed. An ordered read takes a table's parts after its position or overlay.
enum class Scope : std::uint8_t { kEverywhere, kShards, kReplicas, kCloud, kOrderedReads };

class Profile {
 public:
  void add(std::string name, Constraint constraint) {
    constraints_.emplace(std::move(name), std::move(constraint));
  }

  [[nodiscard]] bool has(std::string_view name) const { return constraints_.contains(name); }
  // Empty for a setting that the server lacks.
  [[nodiscard]] std::string value(std::string_view name) const;
  [[nodiscard]] bool allows(std::string_view name, const std::string& wanted) const;
  // Whether it can also be written out, which not even the present value of a fixed one can.
  [[nodiscard]] bool may_state(std::string_view name, const std::string& wanted) const {
    return allows(name, wanted) && !constraints_.find(name)->second.fixed;
  }

  // What to send in place of `wanted`, if anything. A setting that only saves work or bounds a wait
  // gives way to the profile. Any other is sent as it is, so that the server refuses the statement
  // and does not run it in another sense.
  [[nodiscard]] std::optional<std::string> to_send(std::string_view name,
                                                   const std::string& wanted) const;
  // The settings that are needed there and forbidden, each as "name = value".
  [[nodiscard]] std::vector<std::string> forbidden(Scope scope) const;

 private:
  std::map<std::string, Constraint, std::less<>> constraints_;
};

}  // namespace walferry::clickhouse
