#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "model/not_copied.h"
#include "state/record.h"
#include "verify/stream_wait.h"

namespace walferry::verify {

// Past this many in one table the search ends: a reload is the better repair.
constexpr std::size_t kMostDifferences = 100'000;

struct Difference {
  enum class Kind : std::uint8_t { kMissing, kExtra, kDifferent };
  static constexpr std::array<std::string_view, 3> kNames = {"missing", "extra", "different"};

  Kind kind = Kind::kDifferent;
  std::vector<std::string> key;
  bool repaired = false;
};

struct TableVerdict {
  std::string source;
  TableName source_table;
  TableKey copy;
  std::vector<std::string> key_columns;
  std::uint64_t rows = 0;  // In the destination.
  // By Difference::Kind, the repaired ones included.
  std::array<std::uint64_t, 3> counts{};
  std::uint64_t repaired = 0;
  // Likewise for an adopted copy. These are right now, and are counted nowhere else.
  std::array<std::uint64_t, 3> mended{};
  // The first of each kind, in the order of their keys.
  std::vector<Difference> differences;
  bool cut_short = false;  // At kMostDifferences.
  // Rows that the source lacks and the settings keep, and the keys of some. They are no
  // differences.
  std::uint64_t kept = 0;
  std::vector<std::vector<std::string>> kept_keys;
  std::uint64_t moving = 0;
  std::uint64_t exact = 0;  // Values in kExactColumn.
  std::vector<std::string> notes;
  // Why it could not be compared or repaired.
  std::string error;

  [[nodiscard]] std::uint64_t found() const { return counts[0] + counts[1] + counts[2]; }
  [[nodiscard]] bool equal() const { return error.empty() && found() == repaired; }
};

struct SourceError {
  std::string source;
  std::string error;
};

struct Verdict {
  std::vector<TableVerdict> tables;
  std::vector<SourceError> errors;
  // By source. Only where all tables were asked for.
  std::map<std::string, std::vector<NotCopied>> not_copied;

  [[nodiscard]] bool equal() const {
    return errors.empty() && std::ranges::all_of(tables, &TableVerdict::equal);
  }
};

// What `verify` prints: text for people, table by table, or one JSON document for scripts.
[[nodiscard]] std::string table_text(const TableVerdict& table);
// What follows the tables. `repaired` says whether a repair was tried.
[[nodiscard]] std::string summary_text(const Verdict& verdict, bool repaired);
[[nodiscard]] std::string verdict_json(const Verdict& verdict);

struct VerifyRequest {
  std::vector<SourceConfig> sources;
  // By their source names, or else by their destination names. Empty means all.
  std::vector<TablePattern> tables;
  bool repair = false;
  // Just this copy, whose rows were a pipe's. It is to have all rows though it was never loaded,
  // and any number of them are mended.
  std::optional<TableKey> adopted;
  std::size_t keys_named = 0;
  Flush flush;
  // Called as each table is done.
  std::function<void(const TableVerdict&)> report;
};

// Compares copies with their sources, value by value, while writes go on. Throws kConfig for a
// pattern that matches no table.
[[nodiscard]] Verdict compare_all(const Config& config, Destination& destination,
                                  const VerifyRequest& request);

}  // namespace walferry::verify
