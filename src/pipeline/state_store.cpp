#include "pipeline/state_store.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "pipeline/state_format.h"

namespace walferry {
namespace {

// A revision is a term, and a count of the term's writes in the low bits.
constexpr int kCountBits = 26;
constexpr std::chrono::milliseconds kTermTick{16};
constexpr std::chrono::milliseconds kLinger{300};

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

StateStore::StateStore(StateWriter& writer, const std::string& slot) : writer_(writer) {
  // The clock is for erased keys, whose revisions are not read.
  auto term =
      static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch() / kTermTick);
  for (const StateEntry& entry : writer.destination().read_state(slot + "/")) {
    decode_state(slot, entry, record_);
    keys_.push_back(entry.key);
    term = std::max(term, entry.revision >> kCountBits);
  }
  revision_ = (term + 1) << kCountBits;
}

void StateStore::write(std::vector<StateEntry> entries, bool linger) {
  if (entries.empty()) return;
  ++revision_;
  for (StateEntry& entry : entries) entry.revision = revision_;
  writer_.write(std::move(entries), linger);
}

}  // namespace walferry
