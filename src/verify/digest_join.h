#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_buffer.h"
#include "base/spool.h"
#include "destination/destination.h"

namespace walferry::verify {

// The rows that one side has under one key: one, if all is well.
struct Tally {
  std::uint64_t rows = 0;
  std::uint64_t sum = 0;

  void add(std::uint64_t row_digest) {
    ++rows;
    sum += row_digest;
  }
  bool operator==(const Tally&) const = default;
};

struct Mismatch {
  std::uint64_t hash = 0;  // RowDigest::key
  std::string key;         // The source's, if that has one.
  Tally source;
  Tally stored;
};

// Finds the keys under which two streams of digests differ. The streams are split by key hash into
// spools, so that only one part at a time is in memory.
class DigestJoin {
 public:
  enum class Side : std::uint8_t { kSource, kDestination };

  // A part of more than `part_limit` bytes is split again.
  DigestJoin(SpoolSpace& space, std::size_t part_limit, int level = 0)
      : space_(space), part_limit_(part_limit), level_(level) {}

  // One thread at a time for each side.
  void add(Side side, RowDigest digest, std::string_view key);
  // Once, after the last `add`. Stops, and gives false, when `visit` does.
  bool drain(const std::function<bool(Mismatch)>& visit);

 private:
  struct Half {
    std::unique_ptr<Spool> spool;
    std::size_t rows = 0;
    std::size_t bytes = 0;
  };
  static constexpr int kBits = 5;
  static constexpr std::size_t kParts = std::size_t{1} << kBits;
  struct Stream {
    std::array<Half, kParts> parts;
    std::string record;
  };

  // Empties the part.
  template <typename Visit>
  void replay(std::size_t part, const Visit& visit);
  bool join(std::size_t part, const std::function<bool(Mismatch)>& visit);

  SpoolSpace& space_;
  const std::size_t part_limit_;
  const int level_;
  std::array<Stream, 2> sides_;
};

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
    void close_block() {
      if (block.size() > 0) blocks.append(0, block.view());
      block.clear();
    }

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
