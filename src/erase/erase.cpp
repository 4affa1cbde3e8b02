#include "erase/erase.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "admin/offline.h"
#include "base/each_of.h"
#include "base/error.h"
#include "base/log.h"
#include "base/timing.h"
#include "config/words.h"
#include "destination/state_polls.h"
#include "verify/source_picture.h"
#include "verify/stream_wait.h"

namespace walferry::erase {
namespace {

using namespace std::chrono_literals;

// A try is lost only if the row comes or goes during it, or its table's copies change.
constexpr int kTries = 5;
// Rounds of seals are paced, and so are far apart where the histories are large.
constexpr std::chrono::hours kSealPatience{1};

struct Subject {
  SourceSetup setup;
  TableName table;
};

// The same key in two sources, or in two tables of a unified one, is somebody else's.
Subject find_subject(const Config& config, StateStorage& destination, const Request& request) {
  std::vector<Subject> by_source_name;
  std::vector<Subject> by_destination_name;
  for (const SourceConfig& source : request.sources) {
    const SourceSetup setup = SourceSetup::of(config, source);
    std::set<TableName> named;
    std::set<TableName> feeding;
    for (const auto& [key, record] : admin::read_record(destination, setup).tables) {
      if (request.table.matches(record.source_table)) named.insert(record.source_table);
      if (request.table.matches(key.name)) feeding.insert(record.source_table);
    }
    for (const TableName& table : named) by_source_name.push_back({setup, table});
    for (const TableName& table : feeding) by_destination_name.push_back({setup, table});
  }
  const std::vector<Subject>& found = by_source_name.empty() ? by_destination_name : by_source_name;
  if (found.empty()) {
    fail(Fault::kConfig, "{} matches no table that is copied; `walferry status` lists them",
         shown(request.table.text()));
  }
  if (found.size() == 1) return found.front();
  const auto text = [](const Subject& subject) {
    return fmt::format("{} of source {}", subject.table.text(), subject.setup.source.name);
  };
  fail(Fault::kConfig,
       "{} matches {}, {}{}; name one table as its source does, and that source with --from",
       shown(request.table.text()), text(found[0]), text(found[1]),
       found.size() > 2 ? fmt::format(" and {} more", found.size() - 2) : "");
}

// One destination table that may have the row.
struct Copy {
  TableRef stored;
  // For one that is no longer wanted, this has only what its record says.
  DesiredTable table;
  std::uint32_t epoch = 0;
  bool retired = false;

  std::vector<KeyPart> key;
  // As the source has them.
  KeyValues values;
  std::optional<Error> misfit;
  // Among the key's columns.
  HashedColumns hashed;

  [[nodiscard]] bool is(const Copy& other) const {
    return stored.id == other.stored.id && stored.spec == other.stored.spec;
  }
};

// Those of the table, also under the names that it has had. A copy that was retired in the middle
// of a reload has a staging table, and the one that readers see.
std::vector<Copy> copies_of(const verify::Picture& picture, const TableName& name) {
  std::set<postgres::Oid> oids;
  for (const auto& [key, record] : picture.record.tables) {
    if (record.source_table == name && record.shape.oid != 0) oids.insert(record.shape.oid);
  }
  std::vector<Copy> copies;
  for (const auto& [key, record] : picture.record.tables) {
    if (record.source_table != name && !oids.contains(record.shape.oid)) continue;
    const auto desired = picture.selection.desired.find(key);
    if (desired != picture.selection.desired.end()) {
      copies.push_back(
          {{record.spec, record.target_id, record.floor}, desired->second, record.epoch});
      continue;
    }
    const DesiredTable was{record.source_table, record.spec, record.shape};
    if (!record.target_id.empty()) {
      copies.push_back({{record.spec, record.target_id, record.floor}, was, record.epoch, true});
    }
    for (const KeptRecord::Earlier& earlier : record.kept.earlier) {
      if (earlier.id == record.target_id) continue;
      copies.push_back(
          {{earlier.specs.front(), earlier.id, record.floor}, was, record.epoch, true});
    }
  }
  return copies;
}

// Throws kConfig if the key's hashes are those of another secret.
HashedColumns hashed_in_key(const TableSpec& spec, const HashSecret& secret) {
  HashedColumns hashed{secret};
  for (const std::size_t at : spec.key) {
    const Column& column = spec.columns[at];
    if (column.hashed.empty()) continue;
    if (column.hashed != secret.fingerprint()) {
      fail(Fault::kConfig,
           "its key was hashed with another hash_secret; erase with that one, or once `walferry "
           "run` has loaded it again");
    }
    hashed.ids.insert(column.id);
  }
  return hashed;
}

// The copy's key, with the parts hashed that `picks` picks.
KeyValues hashed_values(const Copy& copy, const std::function<bool(const KeyPart&)>& picks) {
  KeyValues values = copy.values;
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (picks(copy.key[at])) values[at] = copy.hashed.secret.hash(values[at]);
  }
  return values;
}

RowBatch key_row(const TableSpec& spec, const KeyValues& values) {
  std::vector<Cell> cells(spec.columns.size());
  auto value = values.begin();
  for (const std::size_t at : spec.key) {
    if (!is_hidden(spec.columns[at].id)) cells[at] = *value++;
  }
  RowBatch row(cells.size());
  row.add_row({}, false);
  for (const Cell cell : cells) row.add(cell);
  return row;
}

// The order of its steps is what makes it safe:
//
// 1. Ask the source whether it has the row, and then take a position.
// 2. Wait until every commit below that is visible, and ask again. If the answers agree, then a row
//    that is absent has no version below the position that anybody still needs.
// 3. Wait until those commits are stored for good, and no load is under way. Nothing below the
//    position is written again from then on.
// 4. Erase below the position. A later change of the row has a higher version, and stays.
class TableEraser {
 public:
  TableEraser(const Config& config, Subject subject, Destination& destination,
              const Request& request)
      : setup_(std::move(subject.setup)),
        table_(std::move(subject.table)),
        destination_(destination),
        request_(request),
        pool_(source_endpoint(setup_, config.stream.timeout)),
        patience_(config.stream.timeout + (2 * config.stream.checkpoint_interval) +
                  (2 * config.destination.sync_interval.value_or(0ms))) {}

  bool run() {
    for (int tries = 0; tries < kTries; ++tries) {
      const verify::Picture picture = look();
      std::vector<Copy> copies = copies_of(picture, table_);
      fit_key(copies);
      await_readiness(picture);
      if (!unchanged(copies)) continue;
      const auto live = read_live(copies);
      const Lsn position = verify::durable_position(pool_);
      await_commits(copies, position);
      if (read_live(copies) != live || !unchanged(copies)) continue;

      const std::vector<TargetPtr> targets = open(copies, position);
      bool complete = true;
      for (std::size_t at = 0; at < copies.size(); ++at) {
        complete = erase(copies[at], targets[at].get(), live[at], horizon(copies[at], position)) &&
                   complete;
      }
      // A reload that has begun meanwhile may have carried kept rows into another table.
      if (unchanged(copies)) return complete;
    }
    fail(Fault::kTransient,
         "{}: the row kept coming and going, or the table kept being altered; try again",
         table_.text());
  }

 private:
  [[nodiscard]] verify::Picture look() {
    return verify::Picture::take(setup_, pool_, destination_);
  }

  // A copy that is no longer wanted may have another key than the present ones.
  void fit_key(std::vector<Copy>& copies) {
    for (Copy& copy : copies) {
      try {
        copy.key = match_key(copy.stored.spec, copy.table.shape.layout, request_.key);
        for (KeyPart& part : copy.key) {
          part.concealed = std::ranges::any_of(copies, [&](const Copy& other) {
            return other.table.shape.hashed.contains(part.column.id);
          });
        }
        copy.hashed = hashed_in_key(copy.stored.spec, setup_.source.hash_secret);
        copy.values = canonical_values(pool_, copy.key);
      } catch (const Error& error) {
        if (error.fault() != Fault::kConfig) throw;
        copy.misfit = error;
      }
    }
    if (copies.empty()) fail(Fault::kTransient, "{}: it has no copy yet", table_.text());
    if (!std::ranges::all_of(copies, [](const Copy& copy) { return copy.misfit.has_value(); })) {
      return;
    }
    const auto wanted = std::ranges::find(copies, false, &Copy::retired);
    fail(Fault::kConfig, "{}: {}", table_.text(),
         (wanted == copies.end() ? copies.front() : *wanted).misfit->what());
  }

  [[nodiscard]] std::string reason_not_ready(const verify::Picture& picture) const {
    for (const Copy& copy : copies_of(picture, table_)) {
      const auto record = picture.record.tables.find(key_of(copy.stored.spec));
      if (record != picture.record.tables.end() && record->second.kept.spent_stash() != nullptr) {
        return record->second.kept.spent_stash()->text() + ": it has yet to be dropped";
      }
      if (copy.retired || copy.stored.spec.keyless()) continue;
      const std::string reason = picture.reason_not_ready(key_of(copy.stored.spec));
      if (!reason.empty()) return copy.stored.spec.name.text() + ": " + reason;
    }
    return {};
  }

  [[nodiscard]] bool unchanged(const std::vector<Copy>& copies) {
    const verify::Picture now = look();
    return reason_not_ready(now).empty() &&
           std::ranges::equal(copies, copies_of(now, table_), &Copy::is);
  }

  // `obstacle` gives what a running walferry has yet to do, or nothing.
  void await(Clock::duration patience, const std::function<std::string()>& obstacle) {
    StatePolls polls;
    std::string reason;
    for (Backoff backoff(1s);;) {
      if (polls.take_turn(destination_)) reason = obstacle();
      if (reason.empty()) return;
      const auto slot =
          pool_.use([&](auto& source) { return postgres::read_slot(source, setup_.slot()); });
      if (!slot || !slot->active) {
        if (obstacle().empty()) return;
        fail(Fault::kTransient, "not erased, as `walferry run` must catch up first: {}", reason);
      }
      if (!backoff.failing()) log::info("waiting for {}", reason);
      if (!backoff.pause(patience)) fail(Fault::kTransient, "not erased: {}", reason);
    }
  }

  void await_readiness(const verify::Picture& picture) {
    if (setup_.streams()) verify::require_no_gap(setup_, pool_, destination_);
    if (!reason_not_ready(picture).empty())
      await(patience_, [&] { return reason_not_ready(look()); });
  }

  [[nodiscard]] std::vector<std::set<KeyValues>> read_live(const std::vector<Copy>& copies) {
    return each_of(copies, [&](const Copy& copy) {
      if (copy.misfit) return std::set<KeyValues>();
      return live_keys(pool_, {copy.table.shape.oid, 0, copy.table.filtered_by}, copy.key,
                       copy.values, copy.hashed);
    });
  }

  void await_commits(const std::vector<Copy>& copies, Lsn position) {
    // How far a running walferry has written says nothing of what it would write again after a
    // crash. So it is not asked, and only the checkpoint counts.
    const verify::Flush nobody = [](const auto&...) { return std::optional<Lsn>(); };
    for (const Copy& copy : copies) {
      if (copy.misfit) continue;
      // A commit is in the log before it is visible.
      if (!verify::await_writers(pool_, copy.table.shape, pool_.endpoint().timeout)) {
        fail(Fault::kTransient,
             "not erased, as an open or prepared transaction writes to {}; see pg_locks",
             table_.text());
      }
      const verify::StreamWait stream{setup_,       copy.table, pool_,
                                      destination_, nobody,     "erasing needs a current copy"};
      stream.until_stored(position);
    }
  }

  // This takes in the rows of a load at that very position, and no change from the stream.
  static Version horizon(const Copy& copy, Lsn position) {
    return Version::at(copy.epoch, position, Version::kLowestChange);
  }

  // Null for a copy that is not to be erased, or whose table is gone.
  [[nodiscard]] std::vector<TargetPtr> open(const std::vector<Copy>& copies, Lsn position) {
    return each_of(copies, [&](const Copy& copy) {
      TargetPtr target = copy.misfit ? nullptr : destination_.open_one(copy.stored).target;
      if (!target) return target;
      const Version below = horizon(copy, position);
      try {
        verify::require_same_log(setup_, pool_, destination_, *target, below.epoch());
      } catch (const std::runtime_error& problem) {
        fail(Fault::kRejected, "not erased: {}", problem.what());
      }
      if (target->spec().history != 0 && !copy.retired) await_seal(*target, below);
      return target;
    });
  }

  void await_seal(const Target& history, Version below) {
    const std::uint64_t newest = std::min(destination_.newest_version(history), below).commit;
    await(kSealPatience, [&] {
      const SourceRecord record = admin::read_record(destination_, setup_);
      // The snapshot stays back for such a one, and still shows the version that is to go.
      for (const auto& [key, other] : record.tables) {
        const bool loading = other.stale || other.load || !other.history.baselines.empty();
        if (loading && other.history.in_snapshot) {
          return key.name.text() + ": the snapshot stays back until it has been loaded again";
        }
      }
      const auto found = record.tables.find(key_of(history.spec()));
      if (found == record.tables.end() || found->second.history.sealed > newest) {
        return std::string();
      }
      return history.spec().name.text() + ": its latest versions are not in a snapshot yet";
    });
  }

  bool erase(const Copy& copy, const Target* target, const std::set<KeyValues>& live,
             Version below) {
    Outcome outcome{setup_.source.name, copy.table.source_table, key_of(copy.stored.spec)};
    outcome.live = !live.empty();
    if (copy.misfit) {
      outcome.error = copy.misfit->what();
    } else {
      const auto names = each_of(copy.key, [](const KeyPart& part) { return part.column.name; });
      const KeyValues printed = hashed_values(copy, &KeyPart::concealed);
      outcome.key = fmt::format("({})=({})", fmt::join(names, ", "), fmt::join(printed, ", "));
    }
    try {
      // Two spellings may be stored as one key, so the typed one counts as live too.
      std::set<KeyValues> spellings = live;
      spellings.insert(hashed_values(
          copy, [&](const KeyPart& part) { return copy.hashed.contains(part.column.id); }));
      for (const KeyValues& values : spellings) {
        if (target == nullptr) break;
        const RowBatch key = key_row(target->spec(), values);
        outcome.versions += destination_.erase(*target, {&key, below, outcome.live});
      }
    } catch (const Error& error) {
      outcome.error = error.what();
    }
    request_.report(outcome);
    return outcome.error.empty();
  }

  const SourceSetup setup_;
  const TableName table_;
  Destination& destination_;
  const Request& request_;
  postgres::Pool pool_;
  const Clock::duration patience_;
};

}  // namespace

bool erase_row(const Config& config, Destination& destination, const Request& request) {
  return TableEraser(config, find_subject(config, destination, request), destination, request)
      .run();
}

}  // namespace walferry::erase
