#pragma once

#include "base/each_of.h"
#include "check/preflight.h"
#include "pipeline/source.h"

namespace walferry {

// Every source of one configuration, flowing into one destination. Thread-safe.
class Pipeline {
 public:
  // With `once`, each source stops when it has caught up with the present.
  Pipeline(Config config, Destination& destination, bool once)
      : config_(std::move(config)), services_(config_, destination, once) {}
  // Stops, and waits for every thread however long that takes.
  ~Pipeline() { stop(); }

  // Checks both sides before it creates anything, and throws Error if they are not fit. Then
  // starts the threads. False if the destination is away and a source has its slot already; the
  // slots are then watched, and this is to be called again.
  [[nodiscard]] bool try_to_start();
  // Asks every source to flush and confirm what it has received, and to end.
  void stop();
  // True once every source has ended: asked to, caught up, or unable to go on.
  [[nodiscard]] bool wait(std::chrono::milliseconds timeout);
  // After `wait`: whether every source ended well. The log has the reasons where not.
  [[nodiscard]] bool succeeded() const;

  [[nodiscard]] PipelineStatus status() const;

  // Takes up the sources and unified tables of `next`; sources that it leaves as they were keep
  // flowing. Throws Error, and changes nothing, if it is not fit.
  void reconfigure(const Config& next);
  // These throw kConfig for a source or table that is not there.
  void set_paused(const std::string& source, bool paused);
  // Reloads the copies of one source table. With none, reloads all and so mends a gap.
  // With `retype`, they get native types, and of all the tables only those that lack them reload.
  void resync(const std::string& source, const std::optional<TableName>& table, bool retype);
  // Throws kConfig if it is not queued.
  void cancel(const std::string& source, const Order& order);
  // One request of `walferry wait`; see WaitTickets. Returns at once.
  [[nodiscard]] WaitProgress await(const std::string& source, const std::string& ticket,
                                   const std::vector<TablePattern>& tables);
  // Has the table's commits below `position` written without waiting for the flush policy, once
  // they are all here. Returns at once, with the position below which its commits are stored, or 0
  // if it is not being streamed.
  [[nodiscard]] Flushed flush(const std::string& source, const TableName& table, Lsn position);

 private:
  using Sources = std::map<std::string, std::shared_ptr<Source>>;
  using Monitors = std::map<std::string, std::shared_ptr<SourceMonitor>>;

  void take_up(const Config& merged, Preflight& result);
  void evict(const TableName& unified, const std::string& member);
  void watch_destination(const std::stop_token& stop);
  void relay_waits(const std::stop_token& stop);
  // Empty while it answers.
  [[nodiscard]] std::string destination_error(std::optional<double> silence) const;
  [[nodiscard]] std::shared_ptr<Source> active_source(const std::string& name) const;
  void add_source(Sources& all, const SourceSetup& setup, std::shared_ptr<SourceMonitor> monitor);
  [[nodiscard]] bool await_destination(const Error& error);
  [[nodiscard]] Monitors end_changed_sources(const Preflight& result);

  const Config config_;
  Services services_;
  Bell ended_;
  std::mutex changing_;
  bool awaits_destination_ = false;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> eviction_failed_{false};
  std::atomic<std::size_t> active_parts_{0};
  Guarded<Sources> sources_;
  // All that there are to be.
  Guarded<std::vector<std::string>> names_{each_of(config_.sources, &SourceConfig::name)};
  std::jthread destination_watch_;
  std::jthread wait_relay_;
};

}  // namespace walferry
