#include "inspect/digest_sieve.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <utility>

namespace walferry::inspect {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{128} << 10;
constexpr std::size_t kSummedAtOnce = 1024;
constexpr std::size_t kHeaderBytes = sizeof(RowDigest) + sizeof(std::uint32_t);

}  // namespace

void DigestSieve::Stream::close_block() {
  if (block.size() > 0) blocks.append(0, block.view());
  block.clear();
}

// In a short loop, the processor waits for many buckets at once.
void DigestSieve::Stream::sum() {
  for (const RowDigest digest : unsummed) sums[digest.key % kBuckets] += digest.row;
  unsummed.clear();
}

void DigestSieve::add(DigestJoin::Side side, RowDigest digest, std::string_view key) {
  Stream& stream = sides_[static_cast<std::size_t>(side)];
  stream.unsummed.push_back(digest);
  if (stream.unsummed.size() == kSummedAtOnce) stream.sum();
  const auto size = static_cast<std::uint32_t>(key.size());
  ByteBuffer& records = stream.held.size() < side_limit_ ? stream.held : stream.block;
  char* record = records.extend(kHeaderBytes + size);
  std::memcpy(record, &digest, sizeof digest);
  std::memcpy(record + sizeof digest, &size, sizeof size);
  key.copy(record + kHeaderBytes, size);
  if (stream.block.size() >= kBlockBytes) stream.close_block();
}

void DigestSieve::pass_to(DigestJoin& join) {
  for (Stream& stream : sides_) stream.sum();
  if (sides_[0].sums == sides_[1].sums) return;
  std::vector<bool> differs(kBuckets);
  for (std::size_t at = 0; at < kBuckets; ++at)
    differs[at] = sides_[0].sums[at] != sides_[1].sums[at];
  const auto pass = [&](DigestJoin::Side side) {
    Stream& stream = sides_[static_cast<std::size_t>(side)];
    stream.close_block();
    const auto sift = [&](std::uint64_t, std::string_view block) {
      while (!block.empty()) {
        RowDigest digest;
        std::uint32_t size = 0;
        std::memcpy(&digest, block.data(), sizeof digest);
        std::memcpy(&size, block.data() + sizeof digest, sizeof size);
        if (differs[digest.key % kBuckets])
          join.add(side, digest, block.substr(kHeaderBytes, size));
        block.remove_prefix(kHeaderBytes + size);
      }
    };
    sift(0, std::exchange(stream.held, {}).view());
    stream.blocks.replay(sift);
  };
  std::future<void> source = std::async(std::launch::async, pass, DigestJoin::Side::kSource);
  pass(DigestJoin::Side::kDestination);
  source.get();
}

}  // namespace walferry::inspect
