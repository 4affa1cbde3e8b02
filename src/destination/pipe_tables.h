#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/schema.h"
#include "model/version.h"

namespace walferry {

// The tables that a ClickPipes or PeerDB pipe has filled, and the steps by which one becomes
// walferry's. One thread may use it. Any step can be begun again, also after a crash.
class PipeTables {
 public:
  enum class Standing : std::uint8_t {
    kNone,   // No table has that name, or one that no pipe made.
    kPipes,  // It can be planned and taken over.
    kAdopted,
  };

  struct Plan {
    // Where the pipe's own table goes, untouched.
    TableName set_aside_as;
    std::vector<std::string> statements;
    // What will not stay as it is.
    std::vector<std::string> notices;
  };

  virtual ~PipeTables() = default;

  // Those that have a pipe's columns and are not walferry's, in every database.
  [[nodiscard]] virtual std::vector<TableName> list() = 0;
  [[nodiscard]] virtual Standing standing(const TableSpec& spec) = 0;
  // The names of the table's columns that are neither the spec's nor the pipe's own.
  [[nodiscard]] virtual std::vector<std::string> further_columns(const TableSpec& spec) = 0;
  // Changes nothing. Throws kConfig, with the fix, if the table cannot serve for the spec.
  [[nodiscard]] virtual Plan plan(const TableSpec& spec) = 0;
  // Copies the rows into a table that readers do not see yet. The pipe may still be running.
  virtual void copy(const TableSpec& spec) = 0;
  // After `copy`, once the pipe has stopped: copies what it has written since, and swaps the two.
  // No change that walferry will write lies below `lowest` in the source's log.
  virtual void take_over(const TableSpec& spec, Lsn lowest) = 0;
  // Sets the pipe's table aside after the swap, and drops what an earlier try has left.
  virtual void tidy(const TableSpec& spec) = 0;
};

}  // namespace walferry
