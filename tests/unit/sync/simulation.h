#pragma once

#include <list>
#include <memory>
#include <optional>

#include "fake_clock.h"
#include "fake_connections.h"
#include "fake_destination.h"
#include "state/state_format.h"
#include "sync/coordinator.h"

namespace walferry {

// The product's Coordinator, Router, Writer and loads, between a fake source and a fake
// destination, on one thread. A seed decides what moves next.
class Simulation {
 public:
  explicit Simulation(unsigned seed) : world(seed) {
    fake_time = std::chrono::hours(1);
    config.stream.checkpoint_interval = std::chrono::milliseconds(200 << world.below(4));
    config.stream.buffer = world.one_in(4) ? 64 << 10 : 64 * kMiB;
    config.sources = {{.name = "s"}};
    // Each seed has its own speeds, so that any part may lag far behind the others.
    for (int part = 0; part < kParts; ++part) lots_.insert(lots_.end(), 1 + world.below(6), part);
    world.meanwhile = [this] {
      if (depth_ > 2) return;
      for (int steps = world.one_in(2) ? 0 : world.below(8); steps > 0; --steps) step();
    };
    tasks_->meanwhile = world.meanwhile;
    destination.lands_late = [this](const TableSpec& spec, Version version) {
      return version.streamed() || std::ranges::none_of(source.now.tables, [&](const auto& table) {
               return table.second.entry.entry.partitioned && name_of(table.first) == spec.name;
             });
    };
  }
  ~Simulation() { tasks_->queue.clear(); }
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;

  // Begins a session from the stored state. What the last one had begun may still take effect.
  void start() {
    stop();
    setup_ = SourceSetup::of(config, config.sources[0]);
    if (!writer_) writer_.emplace(destination, health_, config);
    fake_time += std::chrono::milliseconds(100);
    session_ = std::make_unique<Session>(*this);
  }

  void step() {
    ++depth_;
    switch (world.any(lots_)) {
      case kTick: tick(); break;
      case kTask: run_a_task(); break;
      case kStream: read_stream(); break;
      case kBeginWrite:
        if (auto job = writer_->take_due_job()) writes_.push_back(std::move(*job));
        break;
      case kEndWrite: end_a_write(); break;
      case kTime: fake_time += std::chrono::milliseconds(world.below(100)); break;
      default:
        if (world.one_in(4)) source.settle();
        if (world.one_in(20)) destination.land_a_late_write();
        if (application) application();
    }
    --depth_;
  }

  // False if that does not come about in a long time.
  [[nodiscard]] bool run_until(const std::function<bool()>& done) {
    for (int steps = 0; steps < 100'000; ++steps) {
      if (done()) return true;
      step();
    }
    return false;
  }

  // As `walferry run --once` would from now on.
  [[nodiscard]] bool catch_up() {
    source.settle();
    const Lsn goal = source.end;
    const bool caught_up = run_until([&] {
      const bool received = session_->stream && session_->link->acks->received().lsn >= goal;
      return world.one_in(8) && session_->coordinator.caught_up(goal, received) == true;
    });
    session_->link->hurry = false;
    return caught_up;
  }

  [[nodiscard]] TableName name_of(postgres::Oid table) const {
    return {"s", source.now.tables.at(table).entry.entry.name.table};
  }
  [[nodiscard]] Contents copy_of(postgres::Oid table) {
    return destination.contents(name_of(table));
  }
  [[nodiscard]] TableStatus status_of(postgres::Oid table) const {
    return monitor->table({{name_of(table)}, source.now.tables.at(table).entry.entry.name})->get();
  }

  World world;
  Config config;
  FakeSource source{world};
  FakeDestination destination{world};
  const std::shared_ptr<SourceMonitor> monitor = std::make_shared<SourceMonitor>();
  // Changes the source, as one of the parts that move.
  std::function<void()> application;
  // Tables that cannot be published, and the series of tasks that does not run.
  std::set<postgres::Oid> locked;
  std::string hanging;

 private:
  enum Part : std::uint8_t {
    kTick,
    kTask,
    kStream,
    kBeginWrite,
    kEndWrite,
    kTime,
    kOthers,
    kParts
  };

  struct Tasks final : Executor {
    struct Task {
      Lane lane;
      std::function<void()> run;
      std::string series;
    };
    void submit(Lane lane, std::function<void()> task, std::string series) override {
      queue.push_back({lane, std::move(task), std::move(series)});
    }
    void pause(Clock::duration length) override {
      fake_time += 10 * length;
      meanwhile();
    }
    std::list<Task> queue;
    std::function<void()> meanwhile;
  };

  struct Session {
    explicit Session(Simulation& all)
        : link(std::make_shared<SourceLink>("s", postgres::Endpoint{}, all.monitor)),
          control(std::make_shared<FakeControl>(all.world, all.source, all.locked)),
          store(all.state_writer_, all.setup_.slot(), all.setup_.owner()),
          requests(*all.monitor, with_checkpoint(store.record()).requests),
          context{all.setup_, all.config.stream, all.config.load.tables_at_once, false, link,
                  routes,     *all.writer_},
          tools{all.destination, all.health_, all.spare_batches_, control, all.tasks_, 2},
          coordinator({context, store, requests, inbox, control, tools, all.several_sources_, "1"}),
          router(*link, routes, inbox, *all.writer_, {1000, kMiB}, [&all] { all.await_answer(); }) {
    }

    // That of a slot which is older than all tables.
    static SourceRecord& with_checkpoint(SourceRecord& record) {
      if (!record.checkpoint) record.checkpoint = {.position = {1}, .publication_oid = 1};
      return record;
    }

    std::shared_ptr<SourceLink> link;
    std::shared_ptr<FakeControl> control;
    StateStore store;
    RequestKeeper requests;
    RouteTable routes;
    Inbox inbox;
    Context context;
    LoadTools tools;
    Coordinator coordinator;
    Router router;
    std::optional<FakeStream> stream;
  };

  void stop() {
    if (!session_) return;
    session_->control->has_lease = false;
    std::erase_if(tasks_->queue, [this](const Tasks::Task& task) {
      return task.lane == Executor::Lane::kControl ||
             (task.lane == Executor::Lane::kTables && world.one_in(2));
    });
    session_.reset();
  }

  void tick() {
    session_->coordinator.tick(session_->stream.has_value());
    if (!session_->stream && session_->coordinator.admit_stream()) {
      session_->stream.emplace(source, *session_->link->acks, session_->router);
    }
  }

  void run_a_task() {
    if (tasks_->queue.empty()) return;
    auto task =
        std::next(tasks_->queue.begin(), world.below(static_cast<int>(tasks_->queue.size())));
    if (!task->series.empty()) {
      // A thread has one LeaseCheck at most, so DDL does not run within DDL.
      if (in_ddl_ || task->series == hanging) return;
      task = std::ranges::find(tasks_->queue, task->series, &Tasks::Task::series);
    }
    const Tasks::Task taken = std::move(*task);
    tasks_->queue.erase(task);
    const bool was_in_ddl = std::exchange(in_ddl_, in_ddl_ || !taken.series.empty());
    taken.run();
    in_ddl_ = was_in_ddl;
  }

  void read_stream() {
    // A mismatch makes the stream wait for other work, which must not be in the middle of a call.
    if (!session_->stream || depth_ > 1 || writer_->buffered_bytes() >= writer_->budget() ||
        !writer_->wait_for_room(*session_->link, {})) {
      return;
    }
    for (int messages = 1 + world.below(4); messages > 0; --messages) session_->stream->deliver();
    if (world.one_in(2)) session_->router.flush();
  }

  // The router would wait by the real clock, so its question is passed on and answered from here.
  void await_answer() {
    std::promise<void> routers;
    const std::future<void> answer = session_->inbox.mismatches.with([&](auto& mismatches) {
      routers = std::exchange(mismatches.at(0).answered, {});
      return mismatches[0].answered.get_future();
    });
    if (!run_until([&] { return is_ready(answer); })) throw std::runtime_error("no answer");
    routers.set_value();
  }

  void end_a_write() {
    if (writes_.empty()) return;
    std::swap(world.any(writes_), writes_.back());
    Writer::Job job = std::move(writes_.back());
    writes_.pop_back();
    writer_->run(job);
  }

  std::vector<int> lots_;
  int depth_ = 0;
  bool in_ddl_ = false;
  SourceSetup setup_;
  DestinationHealth health_;
  SpareBatches spare_batches_;
  StateWriter state_writer_{destination};
  std::atomic<bool> several_sources_{false};
  std::optional<Writer> writer_;
  std::vector<Writer::Job> writes_;
  const std::shared_ptr<Tasks> tasks_ = std::make_shared<Tasks>();
  std::unique_ptr<Session> session_;
};

}  // namespace walferry
