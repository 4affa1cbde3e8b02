#include "admin/offline.h"

#include <algorithm>
#include <future>
#include <thread>

#include "base/each_of.h"
#include "base/error.h"
#include "base/timing.h"
#include "check/slots.h"
#include "model/typing.h"
#include "postgres/catalog/publication.h"
#include "postgres/catalog/server.h"
#include "postgres/replication/slot.h"
#include "state/state_format.h"
#include "state/state_store.h"
#include "status/source_monitor.h"

namespace walferry::admin {
namespace {

// The lock of a process that has just ended lingers for a moment.
constexpr std::chrono::seconds kLockPatience{2};

void add_load_progress(const LoadState& load, TableStatus& table) {
  std::uint64_t number = 0;
  for (const postgres::Extent& extent : load.extents.value_or(std::vector<postgres::Extent>{})) {
    table.pages_total += extent.pages;
    for (std::uint64_t page = 0; page < extent.pages; page += extent.pages_per_range) {
      if (!load.done.contains(number++)) continue;
      table.pages_done += std::min(extent.pages_per_range, extent.pages - page);
    }
  }
}

// Nothing moves a snapshot on unless it is stored, so its age is never less than this.
void add_snapshot(const TableRecord& stored, TableStatus& table) {
  const HistoryRecord& history = stored.history;
  table.history = true;
  table.as_of.reset();
  if (history.sealed != 0) table.as_of = time_of(history.sealed_at);
  const bool settled = table.state == TableState::kStreaming || table.state == TableState::kLoaded;
  if (history.sealed == 0 && settled) table.state = TableState::kLoading;
  if (!history.in_snapshot) {
    table.snapshot_note = "its _snapshot fails, as it is not in the source's snapshot";
  } else if (stored.stale || stored.load) {
    table.snapshot_note = "the source's snapshot stands still until this history is loaded again";
  }
}

bool has_work_left(const TableRecord& stored) {
  return stored.stale || stored.load || stored.altering_from || stored.unexposed ||
         !stored.truncations.empty() || !stored.unloaded_leaves.empty() || !stored.lost.empty();
}

TableStatus table_status(const TableRecord& stored, const Requests& requests, bool flows) {
  TableStatus table{stored.source_table, stored.spec.name, stored.spec.record_source};
  table.method = stored.shape.method;
  if (stored.shape.is_watched()) table.as_of = stored.last_equal();
  const bool retypes = awaits_retyping(stored.spec) && requests.retypes(stored.source_table);
  if (stored.stale || retypes || requests.resync_all ||
      requests.resync_tables.contains(stored.source_table)) {
    table.state = TableState::kWaiting;
  } else if (stored.load) {
    table.state = stored.load->reload ? TableState::kReloading : TableState::kLoading;
    add_load_progress(*stored.load, table);
  } else {
    table.state = flows ? TableState::kStreaming : TableState::kLoaded;
    if (!stored.shape.is_watched() && !has_work_left(stored)) table.as_of = WallTime::max();
  }
  if (stored.spec.history != 0) add_snapshot(stored, table);
  return table;
}

bool is_dropped(const TableKey& key, const TableRecord& stored, const Selection& selection) {
  return stored.stale && !selection.desired.contains(key) &&
         std::ranges::count(selection.refused, key, &Refusal::key) == 0;
}

// `selection` is none if the source has not answered.
void add_record(const SourceRecord& record, const std::optional<Selection>& selection,
                SourceStatus& status) {
  const bool flows = status.state == SourceState::kRunning;
  // The checkpoint passes changes that only a load or DDL will bring to readers.
  bool is_shown = true;
  for (const auto& [key, stored] : record.tables) {
    TableStatus& table = status.tables.emplace_back(table_status(stored, record.requests, flows));
    if (selection && is_dropped(key, stored, *selection)) table.state = TableState::kDropped;
    is_shown = is_shown && (!table.is_copied() || table.history ||
                            table.method == Method::kRecopy || !has_work_left(stored));
  }
  if (record.requests.paused) status.state = SourceState::kPaused;
  for (const Order& order : reloads_in(record.requests)) status.queued.push_back(order);
  if (!record.checkpoint) return;
  const Position& position = record.checkpoint->position;
  status.received = status.checkpoint = position.lsn;
  if (is_shown) status.stored = position.lsn;
  if (!status.slot || !status.slot->exists || !status.error.empty()) return;
  // Nothing tells when the first commit that is not stored was made, except that it was later. For
  // a source that is being read, that would make a long quiet time look like lag.
  std::optional<double> stream;
  if (status.slot->bytes_behind == 0) {
    stream = 0;
  } else if (!flows && position.last_commit) {
    stream = seconds_since(position.last_commit->wall_time());
  }
  for (TableStatus& table : status.tables) {
    if (!table.as_of || !table.is_copied()) continue;
    const double own = seconds_since(std::min(*table.as_of, std::chrono::system_clock::now()));
    if (table.method == Method::kRecopy || table.history) {
      table.lag_seconds = own;
    } else if (stream) {
      table.lag_seconds = table.as_of == WallTime::max() ? *stream : std::max(own, *stream);
    }
  }
  status.lag_seconds = stream;
  take_worst_lag(status);
}

SourceStatus source_status(const Config& config, const SourceSetup& setup,
                           const std::optional<SourceRecord>& record) {
  SourceStatus status{setup.source.name, SourceState::kStopped};
  std::optional<Selection> selection;
  try {
    postgres::Connection source(source_endpoint(setup, config.stream.timeout));
    postgres::require_no_other_owner(source, setup.slot(), setup.owner());
    const std::optional<postgres::Slot> slot = postgres::read_slot(source, setup.slot());
    status.slot = status_of(slot);
    if (slot && slot->active) status.state = SourceState::kRunning;
    if (const auto gap = record ? check::known_gap(setup, *record, slot) : std::nullopt) {
      status.error = gap->text;
    }
    if (record) {
      selection = read_selection(source, setup, *record);
      status.not_copied = selection->not_copied;
    }
  } catch (const Error& error) {
    status.error = error.what();
  }
  if (record) add_record(*record, selection, status);
  return status;
}

// Null for a server that is said to be gone, and is.
std::unique_ptr<postgres::Connection> take_over(const Config& config, const Removal& removal) {
  if (removal.setup.source.url.empty()) return nullptr;
  std::unique_ptr<postgres::Connection> source;
  try {
    source = lock_source(config, removal.setup);
  } catch (const Error&) {
    if (removal.progress_only) return nullptr;
    throw;
  }
  if (!source) fail(Fault::kTransient, "a walferry is replicating it; stop that first");
  return source;
}

void erase_progress(const SourceSetup& setup, StateStorage& destination) {
  StateWriter writer(destination);
  StateStore store(writer, setup.slot(), setup.owner());
  store.write(each_of(store.keys(), [](const std::string& key) { return StateEntry{key}; }));
}

}  // namespace

std::unique_ptr<postgres::Connection> lock_source(const Config& config, const SourceSetup& setup) {
  auto source =
      std::make_unique<postgres::Connection>(source_endpoint(setup, config.stream.timeout));
  postgres::require_no_other_owner(*source, setup.slot(), setup.owner());
  const auto deadline = Clock::now() + kLockPatience;
  while (!postgres::try_lock(*source, setup.slot())) {
    if (Clock::now() > deadline) return nullptr;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return source;
}

std::unique_ptr<postgres::Connection> lock_idle_source(const Config& config,
                                                       const SourceSetup& setup) {
  auto source = lock_source(config, setup);
  if (!source)
    fail(Fault::kTransient, "source {}: a walferry is replicating it; stop that first",
         setup.source.name);
  return source;
}

SourceRecord read_record(StateStorage& destination, const SourceSetup& setup) {
  StateWriter writer(destination);
  SourceRecord record = std::move(StateStore(writer, setup.slot(), setup.owner()).record());
  if (setup.streams()) record.expect_stream();
  return record;
}

Selection read_selection(postgres::Connection& source, const SourceSetup& setup,
                         const SourceRecord& record) {
  const postgres::Catalog catalog =
      postgres::read_catalog(source, setup.publications(), record.publication_version(),
                             [&](const auto& all) { return choose_tables(setup, all); });
  return select(setup, catalog, Known::of(record, postgres::system_identifier(source)));
}

PipelineStatus stored_status(const Config& config, StateStorage* destination) {
  PipelineStatus status{config.name};
  std::vector<std::future<SourceStatus>> sources;
  for (const SourceConfig& source : config.sources) {
    const SourceSetup setup = SourceSetup::of(config, source);
    std::optional<SourceRecord> record;
    try {
      if (destination != nullptr) record = read_record(*destination, setup);
    } catch (const Error& error) {
      status.destination_error = error.what();
      if (error.fault() == Fault::kTransient) destination = nullptr;
    }
    // At once, so that a source that does not answer costs the others nothing more.
    sources.push_back(
        std::async(std::launch::async, source_status, std::cref(config), setup, std::move(record)));
  }
  for (std::future<SourceStatus>& source : sources) status.sources.push_back(source.get());
  return status;
}

void change_requests(const Config& config, const SourceConfig& source, StateStorage& destination,
                     const std::function<void(Requests&)>& change) {
  const SourceSetup setup = SourceSetup::of(config, source);
  const auto lock = lock_source(config, setup);
  if (!lock) {
    fail(Fault::kTransient,
         "a walferry is replicating it, and must be asked at its listener; give that address "
         "with --listen, or stop it first");
  }
  StateWriter writer(destination);
  StateStore store(writer, setup.slot(), setup.owner());
  Requests requests = store.record().requests;
  change(requests);
  if (requests != store.record().requests) store.write({encode_state(setup.slot(), requests)});
}

Removal plan_removal(const Config& config, const SourceConfig& source, StateStorage* destination,
                     bool progress_only) {
  Removal removal{SourceSetup::of(config, source), progress_only};
  const std::string name = removal.setup.slot();
  if (const auto connection = take_over(config, removal)) {
    const std::optional<postgres::Slot> slot = postgres::read_slot(*connection, name);
    if (slot && !slot->usable_here) {
      fail(Fault::kConfig,
           "the replication slot {} belongs to another database or plugin; check the source's URL",
           name);
    }
    if (slot && progress_only) {
      fail(Fault::kConfig, "its server answers and has the slot; leave out --progress-only");
    }
    removal.slot = slot.has_value();
    if (removal.slot && slot->active) {
      fail(Fault::kTransient, "the replication slot {} is in use; see pg_replication_slots", name);
    }
    // One that the configuration names is the user's, whatever it is called.
    for (const std::string& own : {name, insert_publication_name(name)}) {
      if (progress_only || source.publication == own) continue;
      if (postgres::find_publication(*connection, own).oid != 0)
        removal.publications.push_back(own);
    }
  }
  if (destination != nullptr) {
    StateWriter writer(*destination);
    StateStore store(writer, removal.setup.slot(), removal.setup.owner());
    removal.progress = !store.keys().empty();
    for (const auto& [key, table] : store.record().tables) {
      if (table.spec.history != 0) ++removal.histories;
      std::ranges::copy(table.kept.stashes, std::back_inserter(removal.stashes));
    }
  }
  return removal;
}

void remove(const Config& config, const Removal& removal, StateStorage* destination) {
  const auto source = take_over(config, removal);
  const std::string name = removal.setup.slot();
  // The slot goes first: it is what can harm the source.
  if (removal.slot) postgres::drop_slot(*source, name);
  if (removal.progress && destination != nullptr) erase_progress(removal.setup, *destination);
  std::string cause;
  std::string statements;
  for (const std::string& publication : removal.publications) {
    try {
      postgres::drop_publication(*source, publication);
    } catch (const Error& error) {
      cause = error.what();
      statements += " " + postgres::drop_publication_sql(publication) + ";";
    }
  }
  if (statements.empty()) return;
  fail(Fault::kRejected, "all is removed but the publication. {}; have its owner run{}", cause,
       statements);
}

}  // namespace walferry::admin
