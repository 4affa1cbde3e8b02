#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "destination/destination.h"
#include "pipeline/selection.h"
#include "postgres/pool.h"

namespace walferry::inspect {

// How far a running walferry says that it has stored the named source; 0 if none answers.
using AskStored = std::function<Lsn(const std::string&)>;

// Waits for the stream, in whichever process it runs.
class StreamWait {
 public:
  StreamWait(const SourceSetup& setup, postgres::Pool& pool, Destination& destination,
             AskStored ask_stored);

  // Returns once no commit to `table` below `position` is still on its way to the destination.
  // Throws kTransient if one is, and nothing brings it.
  void until_stored(Lsn position, postgres::Oid table) const;

 private:
  // Goes by the checkpoint and the slot. Raises `stored` to the checkpoint.
  [[nodiscard]] bool nothing_to_come(Lsn position, postgres::Oid table, Lsn& stored) const;
  [[nodiscard]] bool slot_has_changes(postgres::Connection& source, Lsn from, Lsn to,
                                      postgres::Oid table) const;

  const SourceSetup& setup_;
  postgres::Pool& pool_;
  Destination& destination_;
  AskStored ask_stored_;
};

}  // namespace walferry::inspect
