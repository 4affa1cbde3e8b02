#pragma once

#include <cstdint>
#include <optional>

#include "base/timing.h"
#include "write/table_channel.h"

namespace walferry {

// Decides how long a table's changes are held while they cannot be written. Holding them keeps the
// slot from moving; giving them up costs a reload. No I/O.
class HoldPolicy {
 public:
  struct Facts {
    Clock::time_point now;
    // Since when nothing has got through, for `trouble` or for DDL that is taking its time.
    Clock::time_point since;
    std::optional<Trouble> trouble;
    // When another table last stored changes.
    Clock::time_point others_stored;
    // It holds more WAL, or has held it for longer, than the settings allow one table's trouble.
    bool past_limit = false;
    // It puts the slot in danger, or fills the buffer.
    bool does_harm = false;
    // The save that kProbe asked for has succeeded.
    bool probed = false;
  };

  enum class Verdict : std::uint8_t {
    kWait,
    // Its changes go to disk, so that the buffer stays free for the other tables.
    kOverflow,
    // Save the table's record, to see whether the destination takes any write.
    kProbe,
    kGiveUp,
  };

  [[nodiscard]] Verdict judge(const Facts& facts) {
    const std::optional<Trouble>& trouble = facts.trouble;
    if (trouble && trouble->is_final) return Verdict::kGiveUp;
    // A reload does not help a server that is away or overloaded, so for such an error another
    // table must show that it is not.
    const bool its_own = trouble ? trouble->is_its_own() || facts.others_stored > facts.since
                                 : facts.now - facts.since > std::chrono::seconds(1);
    // A wait for the destination to catch up has an end of its own, and a reload would wait too.
    const bool too_much = facts.does_harm || (facts.past_limit && !is_premature(trouble));
    if (!its_own || !too_much) {
      *this = {};
      return its_own ? Verdict::kOverflow : Verdict::kWait;
    }
    if (!probing_) {
      probing_ = true;
      return Verdict::kProbe;
    }
    if (facts.probed && !answered_at_) answered_at_ = facts.now;
    const bool goes_on = answered_at_ && (!trouble || trouble->latest > *answered_at_);
    return goes_on ? Verdict::kGiveUp : Verdict::kWait;
  }

 private:
  bool probing_ = false;
  std::optional<Clock::time_point> answered_at_;
};

}  // namespace walferry
