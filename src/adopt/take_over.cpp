// The steps that involve the pipe itself.

#include <algorithm>
#include <memory>

#include "admin/offline.h"
#include "adopt/adoption.h"
#include "base/error.h"
#include "base/log.h"
#include "base/timing.h"
#include "postgres/catalog/server.h"
#include "postgres/replication/slot.h"

namespace walferry::adopt {
namespace {

void await_pause(const Config& config, const SourceAdoption& adoption,
                 std::chrono::milliseconds patience) {
  postgres::Connection source(source_endpoint(adoption.setup, config.stream.timeout));
  const auto is_read = [&](const std::string& name) {
    const std::optional<postgres::Slot> slot = postgres::read_slot(source, name);
    return slot && slot->active;
  };
  for (Backoff backoff(std::chrono::seconds(1));;) {
    const auto running = std::ranges::find_if(adoption.pipe_slots, is_read);
    if (running == adoption.pipe_slots.end()) return;
    if (!backoff.failing())
      log::info("pause the pipe now: waiting until nothing reads the slot {}", *running);
    if (backoff.pause(patience)) continue;
    fail(Fault::kTransient,
         "the pipe still reads the slot {}, and keeps its tables; pause it and try again. If that "
         "is another pipe's slot, name the right one with --pipe-slot",
         *running);
  }
}

// A slot that walferry has already may yet bring older changes.
Lsn lowest_position(const Config& config, const SourceSetup& setup) {
  postgres::Connection source(source_endpoint(setup, config.stream.timeout));
  const std::optional<postgres::Slot> slot = postgres::read_slot(source, setup.slot());
  return slot ? slot->restart : postgres::log_end(source);
}

}  // namespace

void take_over(const Config& config, const Adoption& adoption, PipeTables& pipes,
               std::chrono::milliseconds patience) {
  std::vector<std::unique_ptr<postgres::Connection>> locks;
  for (const SourceAdoption& source : adoption) {
    if (!source.tables.empty()) locks.push_back(admin::lock_idle_source(config, source.setup));
  }
  for (const SourceAdoption& source : adoption) {
    for (const TableAdoption& table : source.tables) {
      if (!table.takeover) continue;
      log::info("copying the rows of {} within ClickHouse", table.spec.name.text());
      pipes.copy(table.spec);
    }
  }
  for (const SourceAdoption& source : adoption) {
    if (!source.tables.empty()) await_pause(config, source, patience);
  }
  for (const SourceAdoption& source : adoption) {
    if (source.tables.empty()) continue;
    const Lsn lowest = lowest_position(config, source.setup);
    for (const TableAdoption& table : source.tables) {
      if (table.takeover) pipes.take_over(table.spec, lowest);
      pipes.tidy(table.spec);
      log::info("{} is walferry's now", table.spec.name.text());
    }
  }
}

void drop_pipe_slot(const Config& config, const SourceSetup& setup, const std::string& slot) {
  postgres::Connection source(source_endpoint(setup, config.stream.timeout));
  postgres::drop_slot(source, slot);
}

}  // namespace walferry::adopt
