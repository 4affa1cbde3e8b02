#pragma once

#include <optional>
#include <string>

#include "status/status.h"

namespace walferry::observe {

// What operators can see of a pipeline and ask of it. Thread-safe. A source or table that is not
// there is kConfig.
class Control {
 public:
  virtual ~Control() = default;

  [[nodiscard]] virtual PipelineStatus status() const = 0;
  virtual void set_paused(const std::string& source, bool paused) = 0;
  // With no table, the whole source.
  virtual void resync(const std::string& source, const std::optional<TableName>& table) = 0;
  // As Pipeline::flush.
  [[nodiscard]] virtual Flushed flush(const std::string& source, const TableName& table,
                                      Lsn position) = 0;
};

}  // namespace walferry::observe
