#include "pipeline/pipeline.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>

#include "base/log.h"
#include "check/preflight.h"
#include "check/slots.h"
#include "pipeline/replacement.h"
#include "pipeline/source.h"

namespace walferry {
namespace {

constexpr std::chrono::seconds kPartsInterval{5};

bool has_a_slot(const Config& config) {
  return std::ranges::any_of(preflight(config, nullptr, Occasion::kChange).sources,
                             [](const Survey& survey) {
                               return survey.setup.streams() && survey.server &&
                                      survey.server->slots.contains(survey.setup.slot());
                             });
}

}  // namespace

class Pipeline::Impl {
 public:
  using Sources = std::map<std::string, std::shared_ptr<Source>>;

  Impl(Config first, Destination& destination, bool once)
      : config(std::move(first)), services(config, destination, once) {}

  bool try_to_start() {
    const std::lock_guard lock(changing);
    Preflight result;
    try {
      // Looking at the sources is spared until there is a point to it.
      if (awaits_destination_) services.destination.connect();
      result = preflight(config, &services.destination, Occasion::kStart);
      for (const std::string& warning :
           check::leftover_slots(config, result, &services.destination)) {
        log::warn("{}", warning);
      }
    } catch (const Error& error) {
      if (error.fault() != Fault::kTransient || !await_destination(error)) throw;
      return false;
    }
    services.health.exchange("");
    take_up(config, result);
    return true;
  }

  // Only the sources and unified tables of `next` count.
  void change_to(const Config& next) {
    const std::lock_guard lock(changing);
    Config merged = config;
    merged.sources = next.sources;
    merged.unified = next.unified;
    Preflight result = preflight(merged, &services.destination, Occasion::kChange);
    const Sources running = sources.get();
    for (const Survey& survey : result.sources) {
      const auto old = running.find(survey.setup.source.name);
      if (old == running.end() || old->second->setup() == survey.setup) continue;
      require_fit_to_replace(survey, old->second->setup(), old->second->monitor()->status.get());
    }
    take_up(merged, result);
  }

  void take_up(const Config& merged, Preflight& result) {
    check_evictions(merged, result);
    require_fit(result);

    std::map<std::string, std::shared_ptr<SourceMonitor>> monitors = end_changed_sources(result);
    services.several_sources = result.sources.size() > 1;
    for (Survey& survey : result.sources) {
      const std::string& name = survey.setup.source.name;
      sources.with([&](Sources& all) {
        if (stopping) return;
        if (!all.contains(name)) add_source(all, survey.setup, monitors[name]);
        all[name]->start(std::move(survey.connections));
      });
    }
    for (const UnifiedConfig& unified : merged.unified) {
      for (const std::string& member : unified.evict) evict(unified.name, member);
    }
  }

  // The new configuration is in force by now, whatever comes of this.
  void evict(const TableName& unified, const std::string& member) {
    try {
      services.destination.evict(unified, member);
    } catch (const Error& error) {
      log::error("cannot evict \"{}\" from {}: {}; it is tried again at the next start or SIGHUP",
                 member, unified.text(), error.what());
      eviction_failed = services.once;
    }
  }

  void watch_destination(const std::stop_token& stop) {
    Bell bell;
    const std::stop_callback wake(stop, [&] { bell.ring(); });
    for (bell.wait_for(std::chrono::seconds(1)); !stop.stop_requested();
         bell.wait_for(kPartsInterval)) {
      try {
        const std::map<std::string, std::size_t> parts = services.destination.active_parts();
        services.writer.set_active_parts(parts);
        active_parts = parts.empty() ? 0 : std::ranges::max(parts | std::views::values);
        if (services.writer.buffered_bytes() == 0) services.health.exchange("");
      } catch (const Error& error) {
        if (error.fault() != Fault::kRejected) services.health.exchange(error.what());
      }
    }
  }

  // One that this process can pass requests to.
  std::shared_ptr<Source> active_source(const std::string& name) const {
    const Sources all = sources.get();
    if (!all.contains(name)) fail(Fault::kConfig, "there is no source named \"{}\"", name);
    if (all.at(name)->monitor()->status.get().state == SourceState::kStandby) {
      fail(Fault::kConfig, "this process only stands by for {}; ask the active one", name);
    }
    return all.at(name);
  }

  const Config config;
  Services services;
  Bell ended;
  std::mutex changing;
  std::atomic<bool> stopping{false};
  std::atomic<bool> eviction_failed{false};
  std::atomic<std::size_t> active_parts{0};
  Guarded<Sources> sources;
  std::jthread destination_watch;

 private:
  void add_source(Sources& all, const SourceSetup& setup, std::shared_ptr<SourceMonitor> monitor) {
    if (!monitor) monitor = std::make_shared<SourceMonitor>();
    all[setup.source.name] = std::make_shared<Source>(setup, services, std::move(monitor), ended);
  }

  // Gives whether that is worth it: a slot needs watching most while the destination is away. With
  // no slot, nothing is at stake and the address is likely wrong.
  bool await_destination(const Error& error) {
    if (!awaits_destination_ && (services.once || !has_a_slot(config))) return false;
    services.health.exchange(error.what());
    if (!std::exchange(awaits_destination_, true)) {
      sources.with([this](Sources& all) {
        for (const SourceConfig& source : config.sources) {
          add_source(all, SourceSetup::of(config, source), nullptr);
        }
      });
      log::error("{}; watching the slots until it answers", error.what());
    }
    return true;
  }

  static void check_evictions(const Config& merged, const Preflight& result) {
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

  // Returns their monitors, so that counters go on.
  std::map<std::string, std::shared_ptr<SourceMonitor>> end_changed_sources(
      const Preflight& result) {
    std::map<std::string, std::shared_ptr<SourceMonitor>> monitors;
    for (const auto& [name, source] : sources.get()) {
      const auto next = std::ranges::find(
          result.sources, name, [](const Survey& survey) { return survey.setup.source.name; });
      if (next != result.sources.end() && next->setup == source->setup()) continue;
      if (source->setup().streams() && (next == result.sources.end() || !next->setup.streams())) {
        log::warn(
            "{}: no longer streamed; its slot {} retains WAL until it is dropped, as "
            "`walferry remove` does",
            name, source->setup().slot());
      }
      monitors[name] = source->monitor();
      source->stop();
    }
    for (const auto& [name, monitor] : monitors) {
      const std::shared_ptr<Source> source = sources.with(
          [&, &key = name](Sources& all) { return std::move(all.extract(key).mapped()); });
      source->join();
    }
    return monitors;
  }

  bool awaits_destination_ = false;
};

Pipeline::Pipeline(Config config, Destination& destination, bool once)
    : impl_(std::make_unique<Impl>(std::move(config), destination, once)) {}

Pipeline::~Pipeline() {
  stop();
}

bool Pipeline::try_to_start() {
  if (!impl_->try_to_start()) return false;
  impl_->destination_watch = std::jthread(
      [impl = impl_.get()](const std::stop_token& stop) { impl->watch_destination(stop); });
  return true;
}

void Pipeline::reconfigure(const Config& config) {
  impl_->change_to(config);
}

void Pipeline::stop() {
  impl_->stopping = true;
  for (const auto& [name, source] : impl_->sources.get()) source->stop();
}

bool Pipeline::wait(std::chrono::milliseconds timeout) {
  const auto all_rest = [this] {
    const std::unique_lock lock(impl_->changing, std::try_to_lock);
    return lock.owns_lock() && std::ranges::all_of(impl_->sources.get(), [](const auto& entry) {
             return entry.second->resting();
           });
  };
  if (all_rest()) return true;
  impl_->ended.wait_for(timeout);
  return all_rest();
}

bool Pipeline::succeeded() const {
  return !impl_->eviction_failed &&
         std::ranges::none_of(impl_->sources.get(),
                              [](const auto& entry) { return entry.second->failed(); });
}

PipelineStatus Pipeline::status() const {
  const Services& services = impl_->services;
  PipelineStatus status{impl_->config.name,
                        services.destination.describe(),
                        services.health.get(),
                        impl_->active_parts,
                        services.writer.buffered_bytes(),
                        {},
                        services.writer.recent_batches()};
  for (const auto& [name, source] : impl_->sources.get()) {
    status.sources.push_back(source->monitor()->snapshot());
  }
  return status;
}

void Pipeline::set_paused(const std::string& source, bool paused) {
  const std::shared_ptr<SourceMonitor> monitor = impl_->active_source(source)->monitor();
  monitor->requests.with([&](ControlRequest& requests) { requests.pause = paused; });
  monitor->bell.ring();
}

void Pipeline::resync(const std::string& source, const std::optional<TableName>& table) {
  const std::shared_ptr<SourceMonitor> monitor = impl_->active_source(source)->monitor();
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
    requests.resync_all = requests.resync_all || !table;
  });
  monitor->bell.ring();
}

Flushed Pipeline::flush(const std::string& source, const TableName& table, Lsn position) {
  std::optional<Lsn> lowest;
  for (const std::shared_ptr<TableChannel>& channel :
       impl_->active_source(source)->routes().channels()) {
    if (channel->monitor.get()->with(
            [&](const TableStatus& it) { return it.source_table != table; })) {
      continue;
    }
    const AckTracker& acks = *channel->link->acks;
    const Lsn stored = acks.stored_for(channel.get());
    if (stored < position && acks.received().lsn >= position) impl_->services.writer.flush(channel);
    lowest = std::min(lowest.value_or(stored), stored);
  }
  return {impl_->config.name, impl_->services.destination.describe(), lowest.value_or(0)};
}

}  // namespace walferry
