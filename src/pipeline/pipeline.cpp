#include "pipeline/pipeline.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "check/slots.h"
#include "pipeline/wait_relay.h"
#include "status/advice.h"

namespace walferry {
namespace {

constexpr std::chrono::seconds kPartsInterval{5};
constexpr std::chrono::milliseconds kRelayInterval{250};

bool has_a_slot(const Config& config) {
  return std::ranges::any_of(preflight(config, nullptr, Occasion::kChange).sources,
                             [](const Survey& survey) {
                               return survey.setup.streams() && survey.server &&
                                      survey.server->slots.contains(survey.setup.slot());
                             });
}

// At a start, a source that has run before is given time to come back. New settings must not take
// the place of working ones on such hope: this throws kConfig unless they can flow now.
void require_fit_to_replace(const Survey& next, const SourceSetup& running,
                            const SourceStatus& status) {
  if (status.state == SourceState::kFailing || status.state == SourceState::kStopped) return;
  const std::string& name = running.source.name;
  const bool moves = next.setup.source.url != running.source.url;
  const bool logs_in_anew =
      moves || next.setup.source.password_command != running.source.password_command;
  // At the URL that works, a refusal may be for the very connections that are about to be closed.
  if (next.failed || (logs_in_anew &&
                      std::ranges::count(next.findings, Fault::kTransient, &Finding::fault) != 0)) {
    std::string message;
    for (const Finding& finding : next.findings) {
      if (finding.severity == Finding::Severity::kNotice) continue;
      message += fmt::format("{}source {}: {}", message.empty() ? "" : "\n", name, finding.text);
    }
    throw Error(Fault::kConfig, message);
  }
  if (moves && next.setup.streams() && status.slot && status.slot->exists &&
      !next.server->slots.contains(running.slot())) {
    fail(Fault::kConfig,
         "source {}: the database at the new url does not have the replication slot {}; correct "
         "the url or, if it is meant, restart walferry and run {}",
         name, running.slot(), command_for("resync --all --from", name));
  }
}

void check_evictions(const Config& merged, const Preflight& result) {
  for (const UnifiedConfig& unified : merged.unified) {
    for (const std::string& member : unified.evict) {
      const auto is_member = [&](const auto& entry) {
        return entry.first == TableKey{unified.name, member} ||
               std::ranges::any_of(entry.second.views, [&](const ViewMembership& view) {
                 return view.view == unified.name && view.record_source == member;
               });
      };
      for (const Survey& survey : result.sources) {
        if (std::ranges::none_of(survey.selection.desired, is_member)) continue;
        fail(Fault::kConfig,
             "unified {}: \"{}\" is to be evicted, but is still a member; take it out of "
             "`sources` or of `evict`",
             unified.name.text(), member);
      }
    }
  }
}

}  // namespace

bool Pipeline::try_to_start() {
  const std::lock_guard lock(changing_);
  Preflight result;
  try {
    // Looking at the sources is spared until there is a point to it.
    if (awaits_destination_) {
      services_.destination.connect();
      std::ignore = services_.destination.read_state(slot_prefix(config_.name));
    }
    result = preflight(config_, &services_.destination, Occasion::kStart);
    for (const std::string& warning :
         check::leftover_slots(config_, result, &services_.destination)) {
      log::warn("{}", warning);
    }
  } catch (const Error& error) {
    if (error.fault() != Fault::kTransient || !await_destination(error)) throw;
    return false;
  }
  services_.health.exchange("");
  take_up(config_, result);
  destination_watch_ =
      std::jthread([this](const std::stop_token& stop) { watch_destination(stop); });
  wait_relay_ = std::jthread([this](const std::stop_token& stop) { relay_waits(stop); });
  return true;
}

void Pipeline::reconfigure(const Config& next) {
  const std::lock_guard lock(changing_);
  Config merged = config_;
  merged.sources = next.sources;
  merged.unified = next.unified;
  Preflight result = preflight(merged, &services_.destination, Occasion::kChange);
  const Sources running = sources_.get();
  for (const Survey& survey : result.sources) {
    const auto old = running.find(survey.setup.source.name);
    if (old == running.end() || old->second->setup() == survey.setup) continue;
    require_fit_to_replace(survey, old->second->setup(), old->second->monitor()->status.get());
  }
  take_up(merged, result);
}

void Pipeline::take_up(const Config& merged, Preflight& result) {
  check_evictions(merged, result);
  require_fit(result);

  names_.exchange(each_of(merged.sources, &SourceConfig::name));
  Monitors monitors = end_changed_sources(result);
  services_.several_sources = result.sources.size() > 1;
  for (Survey& survey : result.sources) {
    const std::string& name = survey.setup.source.name;
    sources_.with([&](Sources& all) {
      if (stopping_) return;
      if (!all.contains(name)) add_source(all, survey.setup, monitors[name]);
      all[name]->start(std::move(survey.connections));
    });
  }
  for (const UnifiedConfig& unified : merged.unified) {
    for (const std::string& member : unified.evict) evict(unified.name, member);
  }
}

// The new configuration is in force by now, whatever comes of this.
void Pipeline::evict(const TableName& unified, const std::string& member) {
  try {
    services_.destination.evict(unified, member);
  } catch (const Error& error) {
    log::error("cannot evict \"{}\" from {}: {}; it is tried again at the next start or SIGHUP",
               member, unified.text(), error.what());
    eviction_failed_ = services_.once;
  }
}

void Pipeline::watch_destination(const std::stop_token& stop) {
  Bell bell;
  const std::stop_callback wake(stop, [&] { bell.ring(); });
  for (bell.wait_for(std::chrono::seconds(1)); !stop.stop_requested();
       bell.wait_for(kPartsInterval)) {
    const auto is_idle = [this](const auto& source) {
      return source.second->monitor()->is_idle(services_.stream.idle_after);
    };
    // One that is known to be away is asked until it is back.
    if (std::ranges::all_of(sources_.get(), is_idle) && services_.health.get().empty()) continue;
    try {
      ReplyWatch::Request request(services_.writer.replies());
      const std::map<std::string, std::size_t> parts = services_.destination.active_parts();
      if (parts.empty()) request.proves_nothing();
      services_.writer.set_active_parts(parts);
      active_parts_ = parts.empty() ? 0 : std::ranges::max(parts | std::views::values);
      if (services_.writer.buffered_bytes() == 0) services_.health.exchange("");
    } catch (const Error& error) {
      if (error.fault() != Fault::kRejected) services_.health.exchange(error.what());
    }
  }
}

void Pipeline::relay_waits(const std::stop_token& stop) {
  Bell bell;
  const std::stop_callback wake(stop, [&] { bell.ring(); });
  std::map<std::string, WaitRelay> relays;
  for (; !stop.stop_requested(); bell.wait_for(kRelayInterval)) {
    for (const auto& entry : sources_.get()) {
      const std::string slot = entry.second->setup().slot();
      try {
        relays[slot].answer(
            services_.destination, slot, entry.second->monitor()->waiters.get().at_source,
            [&](const std::string& ticket) { return await(entry.first, ticket, {}); });
      } catch (const std::exception& error) {
        log::debug("{}: cannot answer those who wait: {}", entry.first, error.what());
      }
    }
  }
}

std::string Pipeline::destination_error(std::optional<double> silence) const {
  return silence ? fmt::format("no reply for {:.0f} s", *silence) : services_.health.get();
}

// One that this process can pass requests to.
std::shared_ptr<Source> Pipeline::active_source(const std::string& name) const {
  const Sources all = sources_.get();
  if (!all.contains(name)) fail(Fault::kConfig, "there is no source named \"{}\"", name);
  const SourceState state = all.at(name)->monitor()->status.get().state;
  if (state == SourceState::kStandby) {
    fail(Fault::kConfig, "this process only stands by for {}; ask the active one", name);
  }
  if (state == SourceState::kDone) {
    fail(Fault::kConfig, "{} is done, and is not read again until walferry restarts", name);
  }
  return all.at(name);
}

void Pipeline::add_source(Sources& all, const SourceSetup& setup,
                          std::shared_ptr<SourceMonitor> monitor) {
  if (!monitor) monitor = std::make_shared<SourceMonitor>();
  all[setup.source.name] = std::make_shared<Source>(setup, services_, std::move(monitor), ended_);
}

// Gives whether that is worth it: a slot needs watching most while the destination is away. With
// no slot, nothing is at stake and the address is likely wrong.
bool Pipeline::await_destination(const Error& error) {
  if (!awaits_destination_ && (services_.once || !has_a_slot(config_))) return false;
  services_.health.exchange(error.what());
  if (!std::exchange(awaits_destination_, true)) {
    sources_.with([this](Sources& all) {
      for (const SourceConfig& source : config_.sources) {
        add_source(all, SourceSetup::of(config_, source), nullptr);
      }
    });
    log::error("{}; watching the slots until it answers", error.what());
  }
  return true;
}

// Returns their monitors, so that counters go on.
Pipeline::Monitors Pipeline::end_changed_sources(const Preflight& result) {
  Monitors monitors;
  for (const auto& [name, source] : sources_.get()) {
    const auto next = std::ranges::find(
        result.sources, name, [](const Survey& survey) { return survey.setup.source.name; });
    if (next != result.sources.end() && next->setup == source->setup()) continue;
    if (source->setup().streams() && (next == result.sources.end() || !next->setup.streams())) {
      log::warn("{}: no longer streamed; its slot {} retains WAL until it is dropped, as {} does",
                name, source->setup().slot(), command_for("remove", name));
    }
    monitors[name] = source->monitor();
    source->stop();
  }
  for (const auto& [name, monitor] : monitors) {
    const std::shared_ptr<Source> source = sources_.with(
        [&, &key = name](Sources& all) { return std::move(all.extract(key).mapped()); });
    source->join();
  }
  return monitors;
}

void Pipeline::stop() {
  stopping_ = true;
  for (const auto& [name, source] : sources_.get()) source->stop();
}

bool Pipeline::wait(std::chrono::milliseconds timeout) {
  const auto all_rest = [this] {
    const std::unique_lock lock(changing_, std::try_to_lock);
    return lock.owns_lock() && std::ranges::all_of(sources_.get(), [](const auto& entry) {
             return entry.second->resting();
           });
  };
  if (all_rest()) return true;
  ended_.wait_for(timeout);
  return all_rest();
}

bool Pipeline::succeeded() const {
  return !eviction_failed_ && std::ranges::none_of(sources_.get(), [](const auto& entry) {
    return entry.second->failed();
  });
}

PipelineStatus Pipeline::status() const {
  const std::optional<double> silence = services_.writer.replies().silence();
  PipelineStatus status{config_.name,
                        services_.destination.describe(),
                        destination_error(silence),
                        active_parts_,
                        services_.writer.buffered_bytes(),
                        {},
                        services_.writer.recent_batches(),
                        services_.writer.write_budget(),
                        silence};
  for (const auto& [name, source] : sources_.get()) {
    status.sources.push_back(source->monitor()->snapshot(status.destination_error.empty()));
  }
  return status;
}

void Pipeline::set_paused(const std::string& source, bool paused) {
  const std::shared_ptr<SourceMonitor> monitor = active_source(source)->monitor();
  monitor->requests.with([&](ControlRequest& requests) { requests.pause = paused; });
  monitor->bell.ring();
}

void Pipeline::resync(const std::string& source, const std::optional<TableName>& table,
                      bool retype) {
  const std::shared_ptr<SourceMonitor> monitor = active_source(source)->monitor();
  if (table && monitor->tables.get().empty() &&
      monitor->status.get().state != SourceState::kRunning) {
    fail(Fault::kConfig, "the source {} has yet to read its tables; see `walferry status`", source);
  }
  if (table && std::ranges::none_of(monitor->tables.get(), [&](const auto& entry) {
        return entry.first.second == *table;
      })) {
    fail(Fault::kConfig, "the source {} does not replicate a table {}", source, table->text());
  }
  monitor->requests.with([&](ControlRequest& requests) {
    if (table) requests.resync_tables.insert(*table);
    if (table && retype) requests.retype_tables.insert(*table);
    if (!table) (retype ? requests.retype_all : requests.resync_all) = true;
  });
  monitor->bell.ring();
}

void Pipeline::cancel(const std::string& source, const Order& order) {
  const std::shared_ptr<SourceMonitor> monitor = active_source(source)->monitor();
  if (!monitor->withdraw(order)) {
    fail(Fault::kConfig, "that is not queued for {}; it may have been carried out already", source);
  }
  monitor->bell.ring();
}

WaitProgress Pipeline::await(const std::string& source, const std::string& ticket,
                             const std::vector<TablePattern>& tables) {
  const std::vector<std::string> names = names_.get();
  if (std::ranges::count(names, source) == 0) {
    fail(Fault::kConfig, "there is no source named \"{}\"", source);
  }
  const Sources all = sources_.get();
  if (!all.contains(source)) fail(Fault::kTransient, "walferry is starting");
  const Source& found = *all.at(source);
  SourceMonitor& monitor = *found.monitor();
  WaitProgress progress{.behind = "another walferry has its source"};
  if (monitor.status.get().state != SourceState::kStandby) {
    progress = found.tickets().progress(monitor, found.tickets().take(monitor, ticket, tables),
                                        destination_error(services_.writer.replies().silence()));
  }
  progress.streams = found.setup().streams();
  progress.sources = names;
  return progress;
}

Flushed Pipeline::flush(const std::string& source, const TableName& table, Lsn position) {
  std::optional<Lsn> lowest;
  for (const std::shared_ptr<TableChannel>& channel : active_source(source)->routes().channels()) {
    if (channel->monitor.get()->with(
            [&](const TableStatus& it) { return it.source_table != table; })) {
      continue;
    }
    const AckTracker& acks = *channel->link->acks;
    const Lsn stored = acks.stored_for(channel.get());
    if (stored < position && acks.received().lsn >= position) services_.writer.flush(channel);
    lowest = std::min(lowest.value_or(stored), stored);
  }
  return {config_.name, services_.destination.describe(), lowest.value_or(0)};
}

}  // namespace walferry
