#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "bigquery/ddl/manifest_edits.h"
#include "bigquery/ddl/names.h"
#include "destination/target.h"

namespace walferry::bigquery {

// Its id is the name of the table behind the view.
class TableTarget final : public Target {
 public:
  TableTarget(TableSpec spec, const Generation& generation, TableName view, RowFormat format)
      : Target(std::move(spec), generation.table.text()),
        view_(std::move(view)),
        format_(std::move(format)),
        stale_(generation.max_staleness != 0),
        replaced_at_(generation.replaced_at) {}

  [[nodiscard]] static const TableTarget& of(const Target& target) {
    return dynamic_cast<const TableTarget&>(target);
  }

  [[nodiscard]] TableName table() const { return split_name(id()); }
  [[nodiscard]] const TableName& view() const { return view_; }
  [[nodiscard]] const RowFormat& format() const { return format_; }
  // Whether queries can miss the rows that are written now.
  [[nodiscard]] bool may_be_stale() const {
    return !format_.history && (stale_ || spec().max_staleness_seconds != 0);
  }

  // Whether the max_staleness that `expose` put off is to be set now.
  [[nodiscard]] bool staleness_due(std::int64_t now) const {
    const std::int64_t interval = spec().max_staleness_seconds;
    return !stale_ && interval != 0 && replaced_at_ != 0 && now >= replaced_at_ + interval;
  }
  void note_staleness_set() const { stale_ = true; }

 private:
  TableName view_;
  RowFormat format_;
  mutable std::atomic<bool> stale_;
  std::int64_t replaced_at_;
};

// Null if the manifest has no place for the spec in that table.
[[nodiscard]] inline TargetPtr target_in(const Manifest& manifest, const TableName& table,
                                         const TableSpec& spec) {
  const Member* member = manifest.writer(table, spec);
  std::optional<RowFormat> format = member == nullptr ? std::nullopt : row_format(spec, *member);
  if (!format) return nullptr;
  return std::make_shared<TableTarget>(spec, *manifest.find(table), view_name(manifest.name),
                                       std::move(*format));
}

}  // namespace walferry::bigquery
