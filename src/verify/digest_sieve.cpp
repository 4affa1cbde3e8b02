#include "verify/digest_sieve.h"

#include <cstring>
#include <future>
#include <utility>

namespace walferry::verify {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{128} << 10;

// A record has the rows of one `add`: their count, their digests, where their keys end, and those.
using Count = std::uint32_t;

template <typename Item>
std::string_view bytes_of(std::span<const Item> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

template <typename Item>
Item item_at(const char* items, std::size_t index) {
  Item item;
  std::memcpy(&item, items + (index * sizeof item), sizeof item);
  return item;
}

template <typename Filter, typename Visit>
void visit_rows(std::string_view records, const Filter& passes, const Visit& visit) {
  while (!records.empty()) {
    const std::size_t rows = item_at<Count>(records.data(), 0);
    records.remove_prefix(sizeof(Count));
    const char* const digests = records.data();
    const char* const ends = digests + (rows * sizeof(RowDigest));
    records.remove_prefix(rows * (sizeof(RowDigest) + sizeof(Count)));
    const auto start_of = [&](std::size_t row) {
      return row == 0 ? 0 : item_at<Count>(ends, row - 1);
    };
    for (std::size_t row = 0; row < rows; ++row) {
      const auto digest = item_at<RowDigest>(digests, row);
      if (passes(digest))
        visit(digest, records.substr(start_of(row), start_of(row + 1) - start_of(row)));
    }
    records.remove_prefix(start_of(rows));
  }
}

}  // namespace

void DigestSieve::Stream::close_block() {
  if (block.size() > 0) blocks.append(0, block.view());
  block.clear();
}

void DigestSieve::add(DigestJoin::Side side, std::span<const RowDigest> digests,
                      const KeyList& keys) {
  Stream& stream = sides_[static_cast<std::size_t>(side)];
  std::uint64_t* const sums = stream.sums.data();
  for (const RowDigest digest : digests) sums[digest.key % kBuckets] += digest.row;
  const std::size_t size = digests.size_bytes() + keys.ends().size_bytes() + keys.bytes().size();
  ByteBuffer& records = stream.held.size() + size < side_limit_ ? stream.held : stream.block;
  records.push(static_cast<Count>(digests.size()));
  records.append(bytes_of(digests));
  records.append(bytes_of(keys.ends()));
  records.append(keys.bytes());
  if (stream.block.size() >= kBlockBytes) stream.close_block();
}

void DigestSieve::pass_to(DigestJoin& join) {
  if (sides_[0].sums == sides_[1].sums) return;
  std::vector<char> differs(kBuckets);
  for (std::size_t at = 0; at < kBuckets; ++at) {
    differs[at] = static_cast<char>(sides_[0].sums[at] != sides_[1].sums[at]);
  }
  const auto pass = [&](DigestJoin::Side side) {
    Stream& stream = sides_[static_cast<std::size_t>(side)];
    stream.close_block();
    const auto sift = [&](std::uint64_t, std::string_view records) {
      visit_rows(
          records, [&](RowDigest digest) { return differs[digest.key % kBuckets] != 0; },
          [&](RowDigest digest, std::string_view key) { join.add(side, digest, key); });
    };
    sift(0, std::exchange(stream.held, {}).view());
    stream.blocks.replay(sift);
  };
  std::future<void> source = std::async(std::launch::async, pass, DigestJoin::Side::kSource);
  pass(DigestJoin::Side::kDestination);
  source.get();
}

}  // namespace walferry::verify
