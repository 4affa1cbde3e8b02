#include "state/state_store.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "postgres/catalog/slot_owner.h"
#include "state/state_format.h"

namespace walferry {
namespace {

// A revision is a term, and a count of the term's writes in the low bits.
constexpr int kCountBits = 26;
constexpr std::chrono::milliseconds kTermTick{16};
constexpr std::chrono::milliseconds kLinger{300};

// A record that does not say whose it is still has its tables to tell.
std::set<std::string> owners_of(const SourceRecord& record) {
  if (!record.owner.empty()) return {record.owner};
  std::set<std::string> owners;
  for (const auto& [key, table] : record.tables) owners.insert(table.spec.owner);
  return owners;
}

}  // namespace

void StateWriter::write(std::vector<StateEntry> entries, bool linger) {
  std::unique_lock lock(mutex_);
  const bool leads = gathering_ == nullptr;
  if (leads) gathering_ = std::make_shared<Group>();
  const std::shared_ptr<Group> group = gathering_;
  std::ranges::move(entries, std::back_inserter(group->entries));
  if (leads) {
    if (linger) changed_.wait_for(lock, kLinger, [] { return false; });
    changed_.wait(lock, [this] { return !writing_; });
    gathering_.reset();
    writing_ = true;
    lock.unlock();
    try {
      destination_.write_state(group->entries);
    } catch (...) {
      group->failure = std::current_exception();
    }
    lock.lock();
    writing_ = false;
    group->finished = true;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] { return group->finished; });
  if (group->failure) std::rethrow_exception(group->failure);
}

StateStore::StateStore(StateWriter& writer, std::string slot, std::string owner)
    : writer_(writer), slot_(std::move(slot)), owner_(std::move(owner)) {
  // The clock is for a term whose writes are all still on their way, and so cannot be read.
  auto term =
      static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch() / kTermTick);
  for (const StateEntry& entry : writer.destination().read_state(slot_ + "/")) {
    decode_state(slot_, entry, record_);
    if (!entry.value.empty()) keys_.push_back(entry.key);
    term = std::max(term, entry.revision >> kCountBits);
  }
  revision_ = (term + 1) << kCountBits;
  const std::set<std::string> owners = owners_of(record_);
  if (!owners.empty() && !owners.contains(owner_)) {
    postgres::refuse_shared_slot(slot_, owner_, *owners.begin());
  }
}

void StateStore::write(std::vector<StateEntry> entries, bool linger) {
  if (entries.empty()) return;
  const bool signs =
      record_.owner.empty() &&
      std::ranges::any_of(entries, [](const StateEntry& entry) { return !entry.value.empty(); });
  if (signs) entries.insert(entries.begin(), encode_owner(slot_, owner_));
  ++revision_;
  for (StateEntry& entry : entries) entry.revision = revision_;
  writer_.write(std::move(entries), linger);
  if (signs) record_.owner = owner_;
}

}  // namespace walferry
