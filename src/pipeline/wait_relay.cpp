#include "pipeline/wait_relay.h"

#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include "observe/wait_json.h"
#include "postgres/replication/idling.h"

namespace walferry {
namespace {

// A connection's name is too short for the slot's.
constexpr const char* kNamePrefixSql = "'walferry wait ' || hashtext($1) || ' '";

// No slot's name starts like it, so it is no part of a source's record.
std::string answers_key(const std::string& slot) {
  return fmt::format("wait/{}/answers", slot);
}

}  // namespace

std::set<std::string> waiters_at_source(postgres::Connection& source, const std::string& slot) {
  const postgres::Result found = source.query(
      fmt::format("SELECT application_name FROM pg_stat_activity WHERE datname = current_database()"
                  " AND (starts_with(application_name, {}) OR application_name = $2)"
                  " GROUP BY 1 ORDER BY application_name <> $2, 1 LIMIT 64",
                  kNamePrefixSql),
      {slot, postgres::kSlotWaiterName});
  std::set<std::string> names;
  for (const postgres::Row& row : found) names.insert(row.text(0));
  return names;
}

void WaitRelay::answer(StateStorage& destination, const std::string& slot,
                       const std::set<std::string>& waiters, const Ask& ask) {
  std::map<std::string, WaitProgress> answers;
  for (const std::string& name : waiters) {
    const auto last = answers_.find(name);
    WaitProgress progress = ask(last == answers_.end() ? "" : last->second.ticket);
    if (progress.ticket.empty()) {
      // It is for the active process to answer.
      *this = {};
      return;
    }
    // Errors can quote keys, which must not stay behind where `erase` does not look.
    progress.error.clear();
    for (WaitProgress::Table& table : progress.tables) table.error.clear();
    answers[name] = std::move(progress);
  }
  stored_ = stored_ && answers == answers_;
  answers_ = std::move(answers);
  if (stored_) return;

  const std::string key = answers_key(slot);
  if (revision_ == 0) {
    for (const StateEntry& entry : destination.read_state(key)) {
      revision_ = std::max(revision_, entry.revision);
    }
  }
  // The clock is for another process's write that is still on its way.
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  revision_ = std::max<std::uint64_t>(revision_ + 1, now / std::chrono::milliseconds(1));
  destination.write_state(std::array{
      StateEntry{key, answers_.empty() ? "" : observe::answers_to_json(answers_), revision_}});
  stored_ = true;
  if (answers_.empty()) revision_ = 0;
}

RelayedWait::RelayedWait(const SourceSetup& setup, std::chrono::milliseconds timeout)
    : slot_(setup.slot()), source_(source_endpoint(setup, timeout)) {
  std::random_device random;
  name_ = source_
              .query(fmt::format("SELECT set_config('application_name', {} || $2, false)",
                                 kNamePrefixSql),
                     {slot_, fmt::format("{:08x}{:08x}", random(), random())})
              .front()
              .text(0);
}

std::optional<WaitProgress> RelayedWait::progress(StateStorage& destination) {
  // Fails if the question has gone with its connection.
  source_.query("SELECT");
  if (!polls_.take_turn(destination)) return last_;
  last_.reset();
  for (const StateEntry& entry : destination.read_state(answers_key(slot_))) {
    if (entry.value.empty()) continue;
    std::map<std::string, WaitProgress> answers = observe::answers_from_json(entry.value);
    if (answers.contains(name_)) last_ = std::move(answers.at(name_));
  }
  return last_;
}

}  // namespace walferry
