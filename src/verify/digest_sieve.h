#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/byte_buffer.h"
#include "verify/digest_join.h"

namespace walferry::verify {

// Spares a DigestJoin the rows that agree, which are nearly all. Each side's digests are summed in
// buckets by key, and only rows in buckets whose sums differ are passed on.
class DigestSieve {
 public:
  // What does not fit into `memory_limit` goes to `space`.
  DigestSieve(SpoolSpace& space, std::size_t memory_limit)
      : side_limit_(memory_limit / 2), sides_{Stream(space), Stream(space)} {}

  // One thread at a time for each side.
  void add(DigestJoin::Side side, std::span<const RowDigest> digests, const KeyList& keys);
  // Once, after the last `add`.
  void pass_to(DigestJoin& join);

 private:
  // Few enough to stay in the processor's cache.
  static constexpr std::size_t kBuckets = std::size_t{1} << 14;

  // Each side's thread writes to its own cache lines.
  struct alignas(64) Stream {
    explicit Stream(SpoolSpace& space) : blocks(space) {}
    void close_block();

    std::vector<std::uint64_t> sums = std::vector<std::uint64_t>(kBuckets);
    // The first records; the rest go to the spool, a block at a time.
    ByteBuffer held;
    ByteBuffer block;
    Spool blocks;
  };

  const std::size_t side_limit_;
  std::array<Stream, 2> sides_;
};

}  // namespace walferry::verify
