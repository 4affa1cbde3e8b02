#include "stream/router.h"

#include <algorithm>

#include "postgres/table/copy.h"

namespace walferry {
namespace {

using postgres::Commit;
using postgres::Relation;
using postgres::RowChange;

constexpr std::size_t kOpenBytes = std::size_t{1} << 20;
constexpr std::chrono::milliseconds kBetweenTendings{50};

// A floor cannot hide one child's rows. Its new file shows in the catalog.
bool takes_truncate(const Route& route, const Commit& commit) {
  return !route.keeps.truncated && commit.lsn >= route.accept_from &&
         !route.spec.has_child_column();
}

}  // namespace

bool Router::takes(const Commit& commit, const RowChange& change) {
  const auto found = tables_.find(change.relation);
  if (found == tables_.end()) postgres::WireReader::malformed();
  bind(found->second);
  return std::ranges::any_of(found->second.bindings, [&](const Binding& binding) {
    return binding.takes(change) &&
           commit.lsn >= std::max(binding.accept_from(), binding.route().exact_from);
  });
}

bool Router::takes(const Commit& commit, const std::vector<postgres::Oid>& truncated) {
  return std::ranges::any_of(truncated, [&](postgres::Oid table) {
    return std::ranges::any_of(
        routes_.find(table), [&](const RoutePtr& route) { return takes_truncate(*route, commit); });
  });
}

void Router::relation(Relation relation) {
  const postgres::Oid oid = relation.oid;
  announced_ = {announced_.second, oid};
  tables_[oid] = {std::move(relation), 0, {}};
}

void Router::bind(Table& table) {
  if (table.generation == routes_.generation()) return;
  table.generation = routes_.generation();
  table.bindings.clear();
  for (const RoutePtr& route : routes_.find(table.relation.oid)) {
    table.bindings.emplace_back(route, table.relation);
  }
}

void Router::row(const Commit& commit, Lsn lsn, const RowChange& change) {
  const auto found = tables_.find(change.relation);
  if (found == tables_.end()) postgres::WireReader::malformed();
  Table& table = found->second;
  const bool in_partition =
      announced_.first == change.relation && announced_.second != change.relation;
  const Relation* partition = in_partition ? &tables_.at(announced_.second).relation : nullptr;
  announced_ = {};
  row_number_ = std::exchange(last_lsn_, lsn) == lsn ? row_number_ + 1 : lsn;

  resolve_mismatches(table, commit, change, partition);
  bool chunk_full = false;
  for (const Binding& binding : table.bindings) {
    if (!binding.takes(change)) continue;
    if (commit.lsn < binding.accept_from() || (commit.lsn < binding.route().exact_from &&
                                               mismatch_in(binding, commit, change, partition)))
      continue;
    Chunk& chunk = chunk_for(binding, commit);
    const std::size_t bytes = chunk.rows.bytes();
    const std::size_t unknown = chunk.unknown.size();
    const Version version = Version::at(binding.route().epoch, commit.lsn, lsn);
    TableChannel& channel = *chunk.channel;
    if ((channel.keyless || channel.history) &&
        (chunk.commits.empty() || chunk.commits.back().lsn != commit.lsn)) {
      chunk.commits.push_back(commit);
      channel.last_commit = commit.lsn;
    }
    if (channel.keyless) {
      binding.add_without_key(version, commit.xid, row_number_, change, hasher_, chunk);
    } else {
      binding.add(version, change, chunk);
    }
    ++chunk.changes;
    if (chunk.unknown.size() > unknown && (chunk.xids.empty() || chunk.xids.back() != commit.xid)) {
      chunk.xids.push_back(commit.xid);
    }
    open_bytes_ += chunk.rows.bytes() - bytes;
    chunk_full = chunk_full || chunk.rows.rows() >= limits_.chunk_rows;
  }
  if (chunk_full || open_bytes_ >= kOpenBytes) {
    flush();
    wait_for_room();
  }
}

std::optional<SchemaMismatch> Router::mismatch_in(const Binding& binding, const Commit& commit,
                                                  const RowChange& change,
                                                  const Relation* partition) const {
  if (auto reason = binding.misfit(commit, change, partition)) {
    return SchemaMismatch{binding.route().channel, commit, std::move(*reason)};
  }
  const std::size_t size = binding.text_size(change);
  if (size <= limits_.row_bytes) return std::nullopt;
  return SchemaMismatch{binding.route().channel, commit,
                        postgres::large_row(size, limits_.row_bytes), true};
}

// Returns once every route that needs the change explains it. A reload's route needs only the
// commits above this one.
void Router::resolve_mismatches(Table& table, const Commit& commit, const RowChange& change,
                                const Relation* partition) {
  for (bool catalog_is_fresh = false;; catalog_is_fresh = true) {
    bind(table);
    std::optional<SchemaMismatch> mismatch;
    for (const Binding& binding : table.bindings) {
      if (mismatch || !binding.takes(change) ||
          commit.lsn < std::max(binding.accept_from(), binding.route().exact_from))
        continue;
      mismatch = mismatch_in(binding, commit, change, partition);
    }
    if (!mismatch) return;
    mismatch->reload = mismatch->reload || catalog_is_fresh;
    ask(std::move(*mismatch));
  }
}

void Router::ask(SchemaMismatch mismatch) {
  flush();
  const std::future<void> answer = mismatch.answered.get_future();
  inbox_.mismatches.with(
      [&](std::vector<SchemaMismatch>& mismatches) { mismatches.push_back(std::move(mismatch)); });
  link_.monitor->bell.ring();
  do {
    patience_();
  } while (answer.wait_for(kBetweenTendings) != std::future_status::ready);
}

void Router::truncate(const Commit& commit, Lsn lsn, const std::vector<postgres::Oid>& tables) {
  announced_ = {};
  for (const postgres::Oid table : tables) {
    for (const RoutePtr& route : routes_.find(table)) {
      if (!takes_truncate(*route, commit)) continue;
      const Truncation truncation{route->channel, Version::at(route->epoch, commit.lsn, lsn),
                                  moment_of(commit.wall_time()),
                                  link_.acks->add_pending(route->channel.get())};
      route->channel->insert_sum.truncate(truncation.version);
      inbox_.truncations.with([&](std::vector<Truncation>& all) { all.push_back(truncation); });
    }
  }
  link_.monitor->bell.ring();
}

Chunk& Router::chunk_for(const Binding& binding, const Commit& commit) {
  const std::shared_ptr<TableChannel>& channel = binding.route().channel;
  const auto found = open_.find(channel.get());
  if (found != open_.end()) {
    Chunk& chunk = found->second;
    if (chunk.columns != binding.columns() && *chunk.columns == *binding.columns()) {
      chunk.columns = binding.columns();
    }
    if (chunk.columns == binding.columns()) return chunk;
    hand_over(std::move(open_.extract(found).mapped()));
  }
  Chunk chunk{channel, binding.columns(), RowBatch(binding.columns()->size()),
              link_.acks->add_pending(channel.get()), commit.wall_time()};
  return open_.emplace(channel.get(), std::move(chunk)).first->second;
}

void Router::hand_over(Chunk chunk) {
  chunk.channel->monitor.get()->with(
      [&](TableStatus& status) { status.rows_pulled += chunk.changes; });
  writer_.submit(std::move(chunk));
}

void Router::flush() {
  for (auto& [channel, chunk] : open_) hand_over(std::move(chunk));
  open_.clear();
  open_bytes_ = 0;
}

void Router::wait_for_room() {
  while (!writer_.wait_for_room(link_, kBetweenTendings)) patience_();
}

}  // namespace walferry
