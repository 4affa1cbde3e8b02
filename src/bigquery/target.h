#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "base/guarded.h"
#include "bigquery/ddl/manifest_edits.h"
#include "bigquery/ddl/names.h"
#include "destination/target.h"

namespace walferry::bigquery {

// Its id is Generation::id.
class TableTarget final : public Target {
 public:
  TableTarget(TableSpec spec, const Generation& generation, const Member& member, TableName view,
              RowFormat format)
      : Target(std::move(spec), generation.id().text()),
        table_(generation.table),
        view_(std::move(view)),
        format_(std::move(format)),
        floor_(member.floor),
        stale_(generation.max_staleness != 0 || generation.table_staleness != 0),
        lowest_(generation.exists ? Version{} : kNoRows) {}

  [[nodiscard]] static const TableTarget& of(const Target& target) {
    return dynamic_cast<const TableTarget&>(target);
  }

  [[nodiscard]] const TableName& table() const { return table_; }
  // What Manifest::find knows it by, also after its rows have moved to another table.
  [[nodiscard]] TableName key() const { return split_name(id()); }
  [[nodiscard]] const TableName& view() const { return view_; }
  [[nodiscard]] const RowFormat& format() const { return format_; }
  [[nodiscard]] Version floor() const { return floor_.version; }

  [[nodiscard]] bool may_be_stale() const override {
    return !format_.history && (stale_ || spec().max_staleness_seconds != 0);
  }
  [[nodiscard]] bool awaits_sweep() const override {
    return floor_.hides_rows() && !spec().keyless();
  }

  // A table that was made for this very target has only what was written through it. That spares a
  // new table two queries. `note_write` comes before the rows are sent.
  void note_write(Version lowest) const {
    lowest_.with([&](Version& known) { known = std::min(known, lowest); });
  }
  [[nodiscard]] bool has_nothing_below(Version floor) const { return lowest_.get() >= floor; }
  [[nodiscard]] bool is_untouched() const { return has_nothing_below(kNoRows); }

  static constexpr Version kNoRows{UINT64_MAX, UINT64_MAX};

 private:
  TableName table_;
  TableName view_;
  RowFormat format_;
  Floor floor_;
  bool stale_;
  mutable Guarded<Version> lowest_;
};

// Null if the manifest has no place for the spec in that table.
[[nodiscard]] inline TargetPtr target_in(const Manifest& manifest, const TableName& table,
                                         const TableSpec& spec) {
  const Member* member = manifest.writer(table, spec);
  std::optional<RowFormat> format = member == nullptr ? std::nullopt : row_format(spec, *member);
  if (!format) return nullptr;
  return std::make_shared<TableTarget>(spec, *manifest.find(table), *member,
                                       view_name(manifest.name), std::move(*format));
}

// The same where it has just been given one.
[[nodiscard]] inline TargetPtr required_target(const Manifest& manifest, const TableName& table,
                                               const TableSpec& spec) {
  TargetPtr target = target_in(manifest, table, spec);
  if (!target) fail(Fault::kTransient, "{} was changed by someone else", spec.name.text());
  return target;
}

}  // namespace walferry::bigquery
