#include "verify/digest_join.h"

#include <bit>
#include <cstring>
#include <vector>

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

}  // namespace

DigestJoin::DigestJoin(SpoolSpace& space, std::size_t part_limit, int level)
    : space_(space), part_limit_(part_limit), level_(level) {}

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

}  // namespace walferry::verify
