#include "observe/metrics.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "observe/health.h"
#include "observe/printable.h"

namespace walferry::observe {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

constexpr std::array<std::string_view, 4> kWalStatuses = {"reserved", "extended", "unreserved",
                                                          "lost"};

Labels with(Labels labels, const char* name, std::string_view value) {
  labels.push_back({name, std::string(value)});
  return labels;
}

struct Collector {
  void gauge(const char* name, const char* help, const Labels& labels, auto value) {
    add(name, help, MetricType::Gauge, labels).gauge.value = static_cast<double>(value);
  }

  void counter(const char* name, const char* help, const Labels& labels, std::uint64_t value) {
    add(name, help, MetricType::Counter, labels).counter.value = static_cast<double>(value);
  }

  void histogram(const char* name, const char* help, const Labels& labels,
                 const LagHistogram& lag) {
    ClientMetric::Histogram& histogram = add(name, help, MetricType::Histogram, labels).histogram;
    histogram.sample_sum = lag.sum_seconds;
    for (std::size_t i = 0; i < lag.counts.size(); ++i) {
      histogram.sample_count += lag.counts.at(i);
      const bool bounded = i < LagHistogram::kBounds.size();
      histogram.bucket.push_back(
          {histogram.sample_count,
           bounded ? LagHistogram::kBounds.at(i) : std::numeric_limits<double>::infinity()});
    }
  }

  ClientMetric& add(const char* name, const char* help, MetricType type, const Labels& labels) {
    const std::string full_name = std::string("walferry_") + name;
    auto family = std::ranges::find(metrics, full_name, &prometheus::MetricFamily::name);
    if (family == metrics.end()) family = metrics.insert(family, {full_name, help, type, {}});
    ClientMetric& sample = family->metric.emplace_back();
    sample.label = labels;
    return sample;
  }

  Metrics metrics;
};

void collect_slot(Collector& out, const Labels& labels, const SlotStatus& slot) {
  out.gauge("slot_exists", "Whether the replication slot exists.", labels, slot.exists);
  out.gauge("slot_active", "Whether a process is reading the slot.", labels, slot.active);
  out.gauge("slot_behind_bytes", "WAL past the slot's confirmed position.", labels,
            slot.bytes_behind);
  out.gauge("slot_retained_bytes", "WAL that the source keeps for the slot.", labels,
            slot.retained_bytes);
  for (const std::string_view status : kWalStatuses) {
    out.gauge("slot_wal_status", "1 for the slot's wal_status.", with(labels, "status", status),
              slot.wal_status == status);
  }
  if (slot.safe_wal_size) {
    out.gauge("slot_safe_wal_bytes", "WAL that can yet be written before the slot is lost.", labels,
              *slot.safe_wal_size);
  }
  if (slot.seconds_until_lost) {
    out.gauge("slot_until_lost_seconds", "Time until the slot is lost, at the recent rate.", labels,
              *slot.seconds_until_lost);
  }
}

void collect_table(Collector& out, const Labels& source, const TableStatus& table) {
  const Labels labels = with(with(source, "table", printable(table.source_table)), "destination",
                             printable(table.destination_table));
  out.gauge("table_failing", "Whether the table has an error that stops it.", labels,
            table.state == TableState::kFailing);
  if (table.method) {
    out.gauge("table_method", "1 for the method by which the table is kept current.",
              with(labels, "method", method_name(*table.method)), 1);
  }
  if (table.lag_seconds) {
    out.gauge("table_lag_seconds", "How far the table's readers are behind the source.", labels,
              *table.lag_seconds);
    out.gauge("table_age_seconds", "The same as walferry_table_lag_seconds.", labels,
              *table.lag_seconds);
  }
  if (table.is_copied() && table.state != TableState::kLoaded) {
    out.gauge("table_lag_known", "Whether the table's lag is known.", labels,
              table.lag_seconds.has_value());
  }
  if (table.history && table.is_copied()) {
    out.gauge("table_snapshot_current",
              "Whether the history's _snapshot can be read, and moves on.", labels,
              table.lag_seconds.has_value() && table.snapshot_note.empty());
  }
  out.gauge("load_progress_ratio", "How much of the table is loaded.", labels,
            load_fraction(table));
  out.counter("rows_pulled_total", "Changes read from the stream.", labels, table.rows_pulled);
  out.counter("rows_pushed_total", "Rows and delete markers stored, from stream and load.", labels,
              table.rows_pushed);
  out.counter("rows_loaded_total", "Rows copied by loads.", labels, table.rows_loaded);
  out.counter("batches_total", "Batches stored.", labels, table.batches);
  out.counter("retries_total", "Writes that had to be tried again.", labels, table.retries);
  out.counter("altered_values_total", "Values that the destination could not hold as they were.",
              labels, table.altered_values);
  out.counter("loads_total", "Loads and reloads begun.", labels, table.loads);
}

void collect_source(Collector& out, const SourceStatus& source) {
  const Labels labels = {{"source", printable(source.name)}};
  for (const std::string_view state : kSourceStates) {
    out.gauge("source_state", "1 for the source's state.", with(labels, "state", state),
              state == state_name(source.state));
  }
  out.gauge("source_up", "Whether the source answers when asked about its slot.", labels,
            source.slot.has_value());
  if (source.lag_seconds) {
    out.gauge("lag_seconds", "How far readers of the source's worst table are behind.", labels,
              *source.lag_seconds);
  }
  out.gauge("queued_requests", "Pauses and resyncs that are not yet carried out.", labels,
            source.queued.size());
  out.histogram("commit_lag_seconds", "Time from commit to stored, for each row.", labels,
                source.lag);
  if (const std::optional<double> age = snapshot_age(source)) {
    out.gauge("snapshot_age_seconds", "Age of the state that the _snapshot views show.", labels,
              *age);
  }
  if (source.slot) collect_slot(out, labels, *source.slot);
  for (const std::string_view state : kTableStates) {
    out.gauge("tables", "Tables in each state.", with(labels, "state", state),
              std::ranges::count_if(source.tables, [&](const TableStatus& table) {
                return !table.history && state_name(table.state) == state;
              }));
  }
  out.gauge("tables_not_copied", "Tables that have no copy, and are not excluded.", labels,
            source.not_copied.size());
  for (const TableStatus& table : source.tables) collect_table(out, labels, table);
}

}  // namespace

Metrics collect_metrics(const PipelineStatus& status) {
  Collector out;
  out.gauge("ready", "Whether /readyz passes.", {}, reasons_not_ready(status).empty());
  out.gauge("destination_up", "Whether the destination answers.", {},
            status.destination_error.empty());
  out.gauge("destination_active_parts", "The most active parts in one ClickHouse partition.", {},
            status.active_parts);
  out.gauge("buffered_bytes", "Changes waiting for the destination.", {}, status.buffered_bytes);
  out.gauge("budget_inserts_per_second", "The budget for small writes.", {},
            status.budget.inserts_per_second);
  out.gauge("budget_wait_seconds", "The longest wait of a change for that budget.", {},
            status.budget.wait_seconds);
  for (const SourceStatus& source : status.sources) collect_source(out, source);
  return std::move(out.metrics);
}

}  // namespace walferry::observe
