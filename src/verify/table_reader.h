#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "config/config.h"
#include "destination/destination.h"
#include "postgres/client/pool.h"
#include "postgres/table/copy.h"
#include "postgres/table/lookup.h"
#include "state/record.h"
#include "verify/digest_join.h"

namespace walferry::verify {

// What the source has under one key at one moment.
struct Reading {
  Tally tally;
  // Summed, where inheritance children share a key.
  postgres::Xid writer = 0;
  std::size_t bytes = 0;

  bool operator==(const Reading&) const = default;
};

// A key under which the two sides may differ, with the last that was seen of each.
struct Suspect {
  std::uint64_t hash = 0;
  std::string key;
  Reading source;
  Tally stored;
  // The destination's row has changed, or was once the source's: the stream does reach it.
  bool follows = false;
  // In how many rounds in a row it has looked extra.
  int still_rounds = 0;
};

// Reads one copy of a table, and its source. No read holds a transaction open for long.
class TableReader {
 public:
  TableReader(const Config& config, postgres::Pool& pool, RowReader& destination, TargetPtr target,
              const DesiredTable& desired);

  // Reads all of both sides, and returns the number of rows in the destination. Reading that side
  // begins during the source's last ranges, and in a large table after `catch_up`. A row that has
  // changed since its range was read then takes only another look at the source.
  std::uint64_t read_all(DigestJoin& join, SpoolSpace& space,
                         const std::function<void()>& catch_up) const;
  // The key of a mismatch from `read_all`, as join_key gives it.
  [[nodiscard]] std::string key_of(Mismatch mismatch) const;
  // Whether `read_source` finds its row by an index. A hashed key can take a read of all keys.
  [[nodiscard]] bool can_look_up(const Suspect& suspect) const;
  // In the order of `suspects`.
  [[nodiscard]] std::vector<Reading> read_source(std::span<const Suspect> suspects) const;
  // Sets each one's `stored`, and its `follows` if that has changed.
  void read_destination(std::span<Suspect> suspects) const;
  // The source's rows for these keys at `version`, and a delete marker for each that it lacks.
  [[nodiscard]] RowBatch present_rows(std::span<const Suspect> suspects, Version version) const;
  // For a table with no key, which can only be read whole. Each visitor runs on one thread at a
  // time.
  void scan_source(const std::function<void(RowDigest, const RowBatch&, std::size_t)>& visit) const;
  void scan_destination(const std::function<void(RowDigest)>& visit) const;
  [[nodiscard]] std::vector<std::string> values_of(const RowBatch& rows, std::size_t row) const;

  // Gives the key's hash of each live row in the destination whose version is `from` or higher.
  void read_keys_from(Version from, const std::function<void(std::uint64_t)>& visit) const;

  [[nodiscard]] std::uint64_t count_exact() const { return destination_.count_exact(*target_); }
  [[nodiscard]] postgres::Pool& pool() const { return pool_; }
  [[nodiscard]] const Target& target() const { return *target_; }
  [[nodiscard]] postgres::Oid oid() const { return copy_.table; }

 private:
  // Gets a suspect's place, and the row's values followed by its writer.
  using Found = std::function<void(std::size_t, std::span<const Cell>)>;

  // Calls `near_the_end`, with the number of ranges, once the last has begun and a thread is free.
  // `visit` runs on several threads.
  void copy_source(const BatchVisitor& visit,
                   const std::function<void(std::size_t)>& near_the_end) const;
  void look_up(std::span<const Suspect> suspects, std::size_t first, const Found& found) const;

  const Config& config_;
  postgres::Pool& pool_;
  RowReader& destination_;
  TargetPtr target_;
  std::vector<postgres::Oid> leaves_;
  postgres::CopyRequest copy_;
  // Whether the table is read by its own name, as the application reads it. That also shows rows of
  // which a load knows nothing.
  bool at_once_ = true;
  std::vector<postgres::LookupRequest> lookups_;
};

}  // namespace walferry::verify
