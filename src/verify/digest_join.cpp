#include "verify/digest_join.h"

#include <bit>
#include <cstring>
#include <future>
#include <utility>

namespace walferry::verify {
namespace {

// Parts go by a hash's high bits, which leaves the low ones to the table of one part.
constexpr int kDeepest = 7;

struct Entry {
  std::uint64_t hash = 0;
  std::size_t key_begin = 0;
  std::size_t key_size = 0;
  Tally source;
  Tally stored;
};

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

void DigestJoin::add(Side side, RowDigest digest, std::string_view key) {
  Stream& stream = sides_[static_cast<std::size_t>(side)];
  Half& half = stream.parts[(digest.key << (kBits * level_)) >> (64 - kBits)];
  if (!half.spool) half.spool = std::make_unique<Spool>(space_);
  stream.record.assign(reinterpret_cast<const char*>(&digest.row), sizeof digest.row).append(key);
  half.spool->append(digest.key, stream.record);
  ++half.rows;
  half.bytes += sizeof(Entry) + key.size();
}

template <typename Visit>
void DigestJoin::replay(std::size_t part, const Visit& visit) {
  for (const Side side : {Side::kSource, Side::kDestination}) {
    const auto spool = std::move(sides_[static_cast<std::size_t>(side)].parts[part].spool);
    if (!spool) continue;
    spool->replay([&](std::uint64_t hash, std::string_view record) {
      RowDigest digest{hash, 0};
      std::memcpy(&digest.row, record.data(), sizeof digest.row);
      visit(side, digest, record.substr(sizeof digest.row));
    });
  }
}

bool DigestJoin::join(std::size_t part, const std::function<bool(Mismatch)>& visit) {
  const std::size_t rows = sides_[0].parts[part].rows + sides_[1].parts[part].rows;
  // Open addressing. A slot holds an entry's place plus one.
  std::vector<std::uint32_t> slots(std::bit_ceil(rows + (rows / 2) + 1));
  std::vector<Entry> entries;
  entries.reserve(rows);
  std::string keys;
  replay(part, [&](Side side, RowDigest digest, std::string_view key) {
    const std::size_t mask = slots.size() - 1;
    std::size_t at = digest.key & mask;
    while (slots[at] != 0 && entries[slots[at] - 1].hash != digest.key) at = (at + 1) & mask;
    if (slots[at] == 0) {
      entries.push_back({digest.key, keys.size(), key.size()});
      keys += key;
      slots[at] = static_cast<std::uint32_t>(entries.size());
    }
    Entry& entry = entries[slots[at] - 1];
    (side == Side::kSource ? entry.source : entry.stored).add(digest.row);
  });
  for (const Entry& entry : entries) {
    if (entry.source == entry.stored) continue;
    if (!visit({entry.hash, keys.substr(entry.key_begin, entry.key_size), entry.source,
                entry.stored})) {
      return false;
    }
  }
  return true;
}

bool DigestJoin::drain(const std::function<bool(Mismatch)>& visit) {
  for (std::size_t part = 0; part < kParts; ++part) {
    const std::size_t bytes = sides_[0].parts[part].bytes + sides_[1].parts[part].bytes;
    if (bytes <= part_limit_ || level_ == kDeepest) {
      if (!join(part, visit)) return false;
      continue;
    }
    DigestJoin finer(space_, part_limit_, level_ + 1);
    replay(part, [&](Side side, RowDigest digest, std::string_view key) {
      finer.add(side, digest, key);
    });
    if (!finer.drain(visit)) return false;
  }
  return true;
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
