#include "cli/wait_line.h"

#include <algorithm>
#include <utility>

#include "admin/offline.h"
#include "base/each_of.h"
#include "cli/local/data_folder.h"

namespace walferry::cli {

std::vector<std::string> WaitLine::sources(const std::vector<std::string>& names) {
  find_listener();
  if (running_ && !running_->status.sources.empty()) {
    return each_of(running_->sources(names), &SourceStatus::name);
  }
  if (running_) lose_listener(Error(Fault::kTransient, "walferry is starting"));
  if (config() == nullptr) return {};
  return each_of(choose_sources(config_->sources, names), &SourceConfig::name);
}

std::optional<WaitProgress> WaitLine::ask(const observe::WaitRequest& request) {
  find_listener();
  try {
    if (running_) {
      WaitProgress progress = running_->client.wait(request);
      if (!progress.ticket.empty() || !progress.streams) return progress;
      listener_trouble_ = fmt::format("the one on {} only stands by", running_->client.address());
    }
  } catch (const observe::WrongToken&) {
    throw;
  } catch (const Error& error) {
    lose_listener(error);
  }
  return config() == nullptr ? std::nullopt : ask_servers(request.source);
}

void WaitLine::find_listener() {
  const auto began = Clock::now();
  if (running_ || began < next_search_) return;
  try {
    auto found = find_running(flags_, timeout_);
    if (auto* running = std::get_if<Running>(&found)) {
      running_ = std::move(*running);
    } else {
      listener_trouble_ = std::get<NotRunning>(found).reason;
    }
  } catch (const observe::WrongToken&) {
    throw;
  } catch (const Error& error) {
    lose_listener(error);
  }
  // An address that swallows requests must leave most of the time to the other way.
  next_search_ = Clock::now() + (4 * (Clock::now() - began));
}

void WaitLine::lose_listener(const Error& error) {
  running_.reset();
  listener_trouble_ = error.what();
  if (error.fault() == Fault::kConfig && config() == nullptr) throw Error(error);
}

const Config* WaitLine::config() {
  if (!std::exchange(has_read_config_, true) && !names_only_an_address(flags_) &&
      load_name(flags_)) {
    try {
      config_ = load_config(flags_);
      config_->destination.timeout = std::min(config_->destination.timeout, 2 * timeout_);
    } catch (const Error& error) {
      // It may lack only the passwords, and the listener may be about to come back.
      if (load_listen(flags_).empty()) throw;
      servers_trouble_ = error.what();
    }
  }
  return config_ ? &*config_ : nullptr;
}

std::optional<WaitProgress> WaitLine::ask_servers(const std::string& source) {
  const SourceSetup setup = setup_of(source);
  if (!setup.streams()) return WaitProgress{.streams = false};
  // A local ClickHouse that this started would keep walferry from starting its own.
  if (config_->destination.url.empty() && !announced_server(config_->local.data)) {
    destination_.reset();
    return std::nullopt;
  }
  try {
    RelayedWait& wait = relayed_.try_emplace(source, setup, timeout_).first->second;
    if (!destination_) {
      destination_.emplace(*config_, DestinationHandle::IfInUse::kShare).destination().connect();
    }
    servers_trouble_ = "none has answered through the source and the destination";
    return wait.progress(destination_->destination());
  } catch (const Error& error) {
    if (error.fault() == Fault::kConfig && config_->listen.empty()) throw;
    servers_trouble_ = error.what();
    relayed_.erase(source);
    destination_.reset();
    return std::nullopt;
  }
}

std::string WaitLine::silence() const {
  return listener_trouble_ + (servers_trouble_.empty() ? "" : "; and " + servers_trouble_);
}

std::vector<WaitProgress::Table> WaitLine::stored_tables(const std::string& source) {
  if (!destination_) return {};
  try {
    std::vector<WaitProgress::Table> tables;
    const SourceRecord record = admin::read_record(destination_->destination(), setup_of(source));
    tables.reserve(record.tables.size());
    for (const auto& [key, table] : record.tables) {
      tables.push_back({.names = {table.source_table, key.name},
                        .history = table.spec.history != 0,
                        .behind = "no walferry answers"});
    }
    return tables;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace walferry::cli
