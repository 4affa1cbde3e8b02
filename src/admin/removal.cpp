#include "admin/offline.h"
#include "base/error.h"
#include "postgres/catalog/publication.h"
#include "postgres/replication/slot.h"
#include "state/state_store.h"

namespace walferry::admin {
namespace {

// Null for a server that is said to be gone, and is.
std::unique_ptr<postgres::Connection> take_over(const Config& config, const Removal& removal) {
  if (removal.setup.source.url.empty()) return nullptr;
  std::unique_ptr<postgres::Connection> source;
  try {
    source = lock_source(config, removal.setup);
  } catch (const Error&) {
    if (removal.progress_only) return nullptr;
    throw;
  }
  if (!source) fail(Fault::kTransient, "a walferry is replicating it; stop that first");
  return source;
}

void erase_progress(const SourceSetup& setup, StateStorage& destination) {
  StateWriter writer(destination);
  StateStore store(writer, setup.slot(), setup.owner());
  std::vector<StateEntry> entries;
  entries.reserve(store.keys().size());
  for (const std::string& key : store.keys()) entries.push_back({key, "", 0});
  store.write(std::move(entries));
}

}  // namespace

std::vector<std::string> Removal::items() const {
  std::vector<std::string> items;
  if (slot) items.push_back("the replication slot " + setup.slot());
  if (publication) items.push_back("the publication " + setup.slot());
  if (progress) items.emplace_back("the progress stored in the destination");
  return items;
}

Removal plan_removal(const Config& config, const SourceConfig& source, StateStorage* destination,
                     bool progress_only) {
  Removal removal{SourceSetup::of(config, source), progress_only};
  const std::string name = removal.setup.slot();
  if (const auto connection = take_over(config, removal)) {
    const std::optional<postgres::Slot> slot = postgres::read_slot(*connection, name);
    if (slot && !slot->usable_here) {
      fail(Fault::kConfig,
           "the replication slot {} belongs to another database or plugin; check the source's URL",
           name);
    }
    if (slot && progress_only) {
      fail(Fault::kConfig, "its server answers and has the slot; leave out --progress-only");
    }
    removal.slot = slot.has_value();
    if (removal.slot && slot->active) {
      fail(Fault::kTransient, "the replication slot {} is in use; see pg_replication_slots", name);
    }
    // One that the configuration names is the user's, whatever it is called.
    removal.publication =
        !progress_only && source.publication != name &&
        !connection->query("SELECT FROM pg_publication WHERE pubname = $1", {name}).empty();
  }
  if (destination != nullptr) {
    StateWriter writer(*destination);
    removal.progress =
        !StateStore(writer, removal.setup.slot(), removal.setup.owner()).keys().empty();
  }
  return removal;
}

void remove(const Config& config, const Removal& removal, StateStorage* destination) {
  const auto source = take_over(config, removal);
  const std::string name = removal.setup.slot();
  // The slot goes first: it is what can harm the source.
  if (removal.slot) postgres::drop_slot(*source, name);
  if (removal.progress && destination != nullptr) erase_progress(removal.setup, *destination);
  if (!removal.publication) return;
  try {
    postgres::drop_publication(*source, name);
  } catch (const Error& error) {
    fail(Fault::kRejected, "all is removed but the publication. {}; have its owner run {};",
         error.what(), postgres::drop_publication_sql(name));
  }
}

}  // namespace walferry::admin
