#include "sync/action.h"

#include "base/each_of.h"
#include "base/lease_check.h"
#include "load/cancelled_rows.h"
#include "plan/first_typing.h"

namespace walferry {
namespace {

using Lane = Executor::Lane;

struct Performer {
  const LoadTools& tools;
  Destination& destination = tools.destination;

  // Never asked for, as these go through open_all.
  Outcome operator()(const action::Open& /*open*/) const { std::terminate(); }

  Outcome operator()(const action::Create& create) const {
    const TableSpec& spec = create.spec;
    if (spec.history != 0) destination.hash_versions(spec, create.desired->hashable);
    if (!create.withdrawn.empty()) destination.withdraw(spec, create.withdrawn);
    const TableSpec typed =
        create.first ? typed_like_peers(destination, spec, create.desired->views) : spec;
    const Created made = create.former.id.empty()
                             ? destination.create(typed, create.floor)
                             : destination.create_after(create.former, typed, create.floor);
    return {.target = made.target,
            .empty = made.empty,
            .replaces = made.replaces,
            .newest = std::max(create.old_floor,
                               made.empty ? Version{} : destination.newest_version(*made.target))};
  }

  Outcome operator()(const action::Alter& alter) const {
    return {destination.alter(alter.from, alter.to.spec, alter.to.id, alter.to.floor)};
  }

  Outcome operator()(const action::Inspect& inspect) const {
    return (*this)(action::Alter{inspect.table.spec, inspect.table});
  }

  Outcome operator()(const action::Expose& expose) const {
    return {destination.expose(*expose.target, expose.floor)};
  }

  Outcome operator()(const action::JoinViews& join) const {
    TargetPtr visible = join.target;
    if (const TableSpec spec = visible_part(visible->spec()); spec != visible->spec()) {
      visible = destination.open_one({spec, visible->id()}).target;
    }
    if (!visible) return {};
    for (const ViewMembership& member : join.views) {
      destination.join_view(member.view, member.hash_key, member.record_source, *visible);
    }
    return {visible};
  }

  Outcome operator()(const action::Copy& copy) const {
    copy.attempt->start(tools);
    return {};
  }

  Outcome operator()(const action::DeleteVanished& clear) const {
    const auto vanished = clear.rows.mark(tools, clear.channel, *clear.target);
    return {.interrupted = !vanished, .vanished = vanished.value_or(0)};
  }

  Outcome operator()(const action::Carry& carry) const {
    return {.interrupted = !carry.rows.carry(tools, carry.channel, *carry.target)};
  }

  Outcome operator()(const action::Stash& stash) const {
    return {stash_rows(tools, stash.member, stash.stash)};
  }

  Outcome operator()(const action::DropStash& drop) const {
    destination.drop(drop.stash);
    return {};
  }

  Outcome operator()(const action::DeleteCancelled& clear) const {
    const auto began = Clock::now();
    const bool done =
        delete_cancelled_rows(tools, clear.channel, *clear.target, clear.floor, clear.horizon);
    return {.interrupted = !done, .took = Clock::now() - began};
  }

  Outcome operator()(action::SumRows sum) const {
    const auto began = Clock::now();
    Outcome outcome;
    const auto snapshot = sum.inserts ? tools.source->export_snapshot(sum.request) : nullptr;
    if (snapshot) outcome.reading = sum.inserts->insert_sum.begin_reading(*snapshot);
    outcome.checksum = tools.source->sum_rows(sum.request);
    outcome.took = Clock::now() - began;
    return outcome;
  }

  Outcome operator()(const action::Sweep& sweep) const {
    destination.sweep(*sweep.target, sweep.floor);
    return {};
  }

  Outcome operator()(const action::Purge& purge) const {
    destination.purge(*purge.target, purge.horizon, purge.age);
    return {};
  }

  Outcome operator()(const action::Trim& trim) const {
    destination.trim(*trim.target, trim.from, trim.below);
    return {};
  }

  Outcome operator()(const action::SealVersions& seal) const {
    const auto began = Clock::now();
    const Sealed sealed = destination.seal(*seal.target, seal.seal, seal.progress);
    return {.progress = sealed.next, .took = std::min(Clock::now() - began, sealed.most_work)};
  }

  Outcome operator()(const action::Announce& announce) const {
    destination.announce(announce.announcement);
    return {};
  }

  Outcome operator()(const action::Expire& expire) const {
    destination.expire(*expire.target, expire.sealed, expire.kept_from);
    return {};
  }

  Outcome operator()(const action::LeaveUnion& leave) const {
    destination.leave_history(leave.unified, leave.record_source);
    return {};
  }
};

Lane lane_for(const Action& action) {
  if (is_one_of<action::Copy, action::Carry, action::DeleteVanished, action::SumRows>(action))
    return Lane::kLoads;
  return is_one_of<action::Sweep, action::Purge, action::Trim, action::DeleteCancelled>(action)
             ? Lane::kChores
             : Lane::kTables;
}

void open_all(Destination& destination, std::vector<Job>& jobs) {
  const auto tables =
      each_of(jobs, [](auto& job) { return std::get<action::Open>(job.action).table; });
  std::vector<Opened> opened;
  try {
    opened = destination.open(tables);
  } catch (const std::exception& error) {
    opened.assign(jobs.size(), {.error = as_error(error)});
  }
  for (std::size_t at = 0; at < jobs.size(); ++at) {
    if (opened[at].error) {
      jobs[at].outcome.set_exception(std::make_exception_ptr(*opened[at].error));
    } else {
      jobs[at].outcome.set_value({.target = opened[at].target,
                                  .half_exposed = opened[at].half_exposed,
                                  .intact = opened[at].intact});
    }
  }
}

void perform(const LoadTools& tools, SourceControl& source, Job& job) {
  try {
    std::optional<LeaseCheck> lease;
    if (lane_for(job.action) == Lane::kTables) lease.emplace([&] { source.require_lease(); });
    job.outcome.set_value(std::visit(Performer{tools}, job.action));
  } catch (const std::exception& error) {
    job.outcome.set_exception(std::make_exception_ptr(as_error(error)));
  }
}

}  // namespace

void start_jobs(std::vector<Job> jobs, const LoadTools& tools,
                const std::shared_ptr<SourceControl>& source,
                const std::shared_ptr<SourceMonitor>& monitor) {
  std::vector<Job> opens;
  for (Job& job : jobs) {
    if (is_one_of<action::Open>(job.action)) {
      opens.push_back(std::move(job));
      continue;
    }
    const auto own = std::make_shared<Job>(std::move(job));
    const auto task = [tools, source, monitor, own] {
      perform(tools, *source, *own);
      monitor->bell.ring();
    };
    tools.executor->submit(lane_for(own->action), task, own->series);
  }
  if (opens.empty()) return;
  const auto task = [tools, monitor, all = std::make_shared<std::vector<Job>>(std::move(opens))] {
    open_all(tools.destination, *all);
    monitor->bell.ring();
  };
  tools.executor->submit(Lane::kTables, task, {});
}

}  // namespace walferry
