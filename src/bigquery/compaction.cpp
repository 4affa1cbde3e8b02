#include "bigquery/compaction.h"

#include <algorithm>

#include "base/error.h"
#include "base/executor.h"
#include "base/log.h"
#include "bigquery/ddl/names.h"
#include "bigquery/staleness.h"
#include "model/values.h"

namespace walferry::bigquery {
namespace {

constexpr std::chrono::seconds kLeastStaleness{1};

bool is_over_a_day_ago(std::uint64_t unix_milliseconds) {
  return std::chrono::system_clock::now().time_since_epoch() >
         std::chrono::milliseconds(unix_milliseconds) + std::chrono::hours(24);
}

}  // namespace

void Compaction::tend(std::uint64_t created_at) {
  if (!is_over_a_day_ago(created_at)) return;
  const std::lock_guard lock(mutex_);
  if (is_ready(looking_)) behind_ = looking_.get();
  const std::chrono::minutes between_looks(behind_ ? 5 : 60);
  const bool has_looked = looked_at_ != Clock::time_point();
  if (looking_.valid() || (has_looked && Clock::now() < looked_at_ + between_looks)) return;
  looked_at_ = Clock::now();
  looking_ = std::async(std::launch::async, [this] {
    try {
      return look();
    } catch (const Error& error) {
      log::warn("cannot have the changes to {} applied: {}", table_.text(), error.what());
      // Its staleness may be on, so the next look comes soon.
      return true;
    }
  });
}

void Compaction::await_writes(const StoredTable& stored) {
  if (stored.max_staleness <= kLeastStaleness.count()) {
    std::this_thread::sleep_for(std::chrono::seconds(stored.max_staleness));
    return;
  }
  log::warn("taking max_staleness off {}, which must be read as it is now", table_.text());
  set_staleness(rest_, table_, 0);
}

bool Compaction::look() {
  const std::optional<StoredTable> stored = rest_.find(table_);
  if (!stored) return false;
  std::uint64_t applied_at = stored->created_at;
  rest_.jobs().query(
      "state",
      fmt::format("SELECT UNIX_MILLIS(upsert_stream_apply_watermark) FROM "
                  "{}.INFORMATION_SCHEMA.TABLES WHERE table_name = {}",
                  quote_name(rest_.project() + "." + table_.space), quote_text(table_.table)),
      [&](ResultRow& row) {
        const auto watermark = values::parse_number<std::uint64_t>(row.at(0).value_or(""));
        applied_at = std::max(applied_at, watermark.value_or(0));
      });
  const bool behind = is_over_a_day_ago(applied_at);
  const std::int64_t wanted = behind ? kLeastStaleness.count() : 0;
  if (stored->max_staleness != wanted) set_staleness(rest_, table_, wanted);
  return behind;
}

}  // namespace walferry::bigquery
