#pragma once

#include <cstdint>

#include "model/version.h"

// While a source is idle no checkpoint is stored, and yet its slot has to move past the log that
// others write. A slot ahead of the checkpoint is the sign of a gap, so walferry signs such a move:
// it confirms only positions whose low bits are a hash of the checkpoint's.
//
// The hash is odd, and every record of the log starts at a multiple of 8. So a slot that was made
// again, advanced or read by something else is not at such a position. One that walferry has moved
// from another checkpoint, as when the destination is restored from a backup, is at one by a chance
// of 1 in 131,072. Stored checkpoints rely on this hash, so it must never change.
namespace walferry {

constexpr int kIdleStepBits = 18;
// How far apart those positions are, and so how far an idle slot stays behind at the most.
constexpr Lsn kIdleStep = Lsn{1} << kIdleStepBits;

// The last of them up to `reached`, or the checkpoint itself if none lies between the two.
[[nodiscard]] constexpr Lsn idle_position(Lsn checkpoint, Lsn reached) {
  const Lsn signature = ((checkpoint * 0x9E3779B97F4A7C15U) >> (64 - kIdleStepBits)) | 1U;
  const Lsn excess = (reached - signature) % kIdleStep;
  return reached > checkpoint + excess ? reached - excess : checkpoint;
}

// Whether a slot that is at `confirmed` has passed only what needed no storing after `checkpoint`.
[[nodiscard]] constexpr bool has_idled(Lsn checkpoint, Lsn confirmed) {
  return confirmed > checkpoint && idle_position(checkpoint, confirmed) == confirmed;
}

}  // namespace walferry
