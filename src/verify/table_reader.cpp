#include "verify/table_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <mutex>
#include <unordered_map>

#include "base/each_of.h"
#include "base/error.h"
#include "load/table_load.h"
#include "model/values.h"
#include "postgres/table/plain_keys.h"

namespace walferry::verify {
namespace {

constexpr std::size_t kKeysPerLookup = 5'000;
constexpr std::size_t kBatchBytes = 4 * kMiB;
constexpr std::size_t kSieveBytes = 120 * kMiB;

// A number is followed by a NUL, which no single text can hold.
constexpr std::size_t kNumberBytes = sizeof(std::int64_t) + 1;

// The source's keys as they wait for the comparison. Few are ever named, so one that is a single
// number is not turned into its text until then.
KeyList source_keys(const TableSpec& spec, const RowBatch& rows) {
  KeyList keys;
  std::size_t row = 0;
  std::string scratch;
  if (spec.key.size() == 1) {
    scratch.resize(rows.rows() * kNumberBytes);
    char* out = scratch.data();
    const auto put = [&out](std::int64_t number) {
      std::memcpy(out, &number, sizeof number);
      out += kNumberBytes;
      return true;
    };
    row = rows.visit_numbers(spec.key.front(), 0, rows.rows(), put);
    keys.add_each({scratch.data(), row * kNumberBytes}, kNumberBytes);
  }
  for (; row < rows.rows(); ++row) keys.add(join_key(spec, rows, row, scratch));
  return keys;
}

void add_values(std::span<const Cell> values, Version version, RowBatch& rows) {
  rows.add_row(version, false);
  for (const Cell value : values.first(rows.width())) rows.add(value);
}

void add_delete_marker(const TableSpec& spec, std::string_view key, Version version,
                       RowBatch& rows) {
  const std::vector<std::string> parts = split_key(key, spec.key.size());
  std::vector<Cell> values(rows.width());
  for (std::size_t part = 0; part < parts.size(); ++part) values[spec.key[part]] = parts[part];
  rows.add_row(version, true);
  for (const Cell value : values) rows.add(value);
}

RowBatch keys_of(std::span<const Suspect> suspects, std::size_t width) {
  RowBatch keys(width);
  for (const Suspect& suspect : suspects) {
    keys.add_row({}, false);
    for (const std::string& part : split_key(suspect.key, width)) keys.add(part);
  }
  return keys;
}

// `found` gets the place of each row's key, and the row.
void look_up_all(postgres::Pool& pool, const postgres::LookupRequest& lookup, const RowBatch& keys,
                 const std::function<void(std::size_t, std::span<const Cell>)>& found) {
  std::vector<Cell> values(lookup.columns.size());
  std::size_t next = 0;
  do {
    const postgres::FoundRows rows = postgres::look_up(pool, lookup, keys, next);
    if (rows.table_dropped) fail(Fault::kRejected, "it was dropped while it was being read");
    for (std::size_t row = 0; row < rows.places.size(); ++row) {
      for (std::size_t at = 0; at < values.size(); ++at) values[at] = rows.rows.cell(row, at);
      found(rows.places[row], values);
    }
    next = rows.end;
  } while (next < keys.rows());
}

}  // namespace

TableReader::TableReader(const Config& config, postgres::Pool& pool, RowReader& destination,
                         TargetPtr target, const DesiredTable& desired)
    : config_(config), pool_(pool), destination_(destination), target_(std::move(target)) {
  copy_ = copy_request(desired, *target_, config.stream);
  // Rows with the same key need not be read together here.
  copy_.with_equal_keys.clear();
  copy_.summed.clear();
  for (const auto& [oid, leaf] : desired.shape.leaves) leaves_.push_back(oid);
  const bool inherited = desired.spec.has_child_column();
  // Each inheritance child has a row filter of its own.
  at_once_ =
      leaves_.size() <= postgres::kMostLeavesAtOnce && (!inherited || desired.filtered_by == 0);

  postgres::LookupRequest lookup{
      {oid(), 0, desired.filtered_by}, copy_.key, {}, !inherited, leaves_.size()};
  for (const postgres::CopyColumn& column : copy_.columns) lookup.columns.push_back(column.id);
  lookup.columns.push_back(postgres::kWriterColumn);
  lookup.hashed = copy_.hashed;
  if (std::ranges::any_of(copy_.key, [&](ColumnId id) { return copy_.hashed.contains(id); })) {
    lookup.plain_keys = std::make_shared<postgres::PlainKeys>(leaves_, copy_.opaque);
  }
  for (const postgres::Oid leaf :
       inherited && !at_once_ ? leaves_ : std::vector<postgres::Oid>{0}) {
    lookups_.emplace_back(lookup).source.leaf = leaf;
  }
}

std::uint64_t TableReader::read_all(DigestJoin& join, SpoolSpace& space,
                                    const std::function<void()>& catch_up) const {
  DigestSieve sieve(space, kSieveBytes);
  // With no key, equal rows are counted together.
  const auto add = [&](DigestJoin::Side side, std::span<const RowDigest> digests,
                       const KeyList& keys) {
    if (!copy_.key.empty()) return sieve.add(side, digests, keys);
    KeyList none;
    for (std::size_t row = 0; row < digests.size(); ++row) none.add("");
    sieve.add(side, each_of(digests, [](RowDigest one) { return RowDigest{one.row, one.row}; }),
              none);
  };
  std::mutex mutex;
  const auto sift = [&](const RowBatch& batch) {
    const std::vector<RowDigest> digests = destination_.digest(*target_, batch);
    const KeyList keys = source_keys(target_->spec(), batch);
    const std::lock_guard lock(mutex);
    add(DigestJoin::Side::kSource, digests, keys);
  };
  std::uint64_t rows = 0;
  std::atomic<bool> called_off{false};
  const auto scan = [&](std::size_t ranges) {
    if (ranges > 1) catch_up();
    destination_.scan(*target_, nullptr,
                      [&](std::span<const RowDigest> digests, const KeyList& keys) {
                        if (called_off) fail(Fault::kTransient, "the scan was called off");
                        add(DigestJoin::Side::kDestination, digests, keys);
                        rows += digests.size();
                      });
  };
  std::future<void> destination;
  try {
    copy_source(sift, [&](std::size_t ranges) {
      destination = std::async(std::launch::async, scan, ranges);
    });
  } catch (...) {
    called_off = true;
    throw;
  }
  destination.get();
  sieve.pass_to(join);
  return rows;
}

void TableReader::scan_source(
    const std::function<void(RowDigest, const RowBatch&, std::size_t)>& visit) const {
  std::mutex mutex;
  const auto visit_each = [&](const RowBatch& rows) {
    const std::vector<RowDigest> digests = destination_.digest(*target_, rows);
    const std::lock_guard lock(mutex);
    for (std::size_t row = 0; row < digests.size(); ++row) visit(digests[row], rows, row);
  };
  copy_source(visit_each, [](std::size_t /*ranges*/) {});
}

void TableReader::scan_destination(const std::function<void(RowDigest)>& visit) const {
  destination_.scan(*target_, nullptr, [&](std::span<const RowDigest> digests, const KeyList&) {
    std::ranges::for_each(digests, visit);
  });
}

std::vector<std::string> TableReader::values_of(const RowBatch& rows, std::size_t row) const {
  std::vector<std::string> texts(rows.width());
  for (std::size_t at = 0; at < texts.size(); ++at) {
    if (const auto number = rows.number(row, at)) {
      values::append_number(copy_.columns[at].type, *number, texts[at]);
    } else {
      texts[at] = rows.cell(row, at).value_or("NULL");
    }
  }
  return texts;
}

std::string TableReader::key_of(Mismatch mismatch) const {
  if (mismatch.source.rows == 0) {
    const std::vector<std::string> values = destination_.key_values(*target_, mismatch.key);
    return fmt::format("{}", fmt::join(values, std::string_view("\0", 1)));
  }
  const TableSpec& spec = target_->spec();
  if (spec.key.size() != 1 || !mismatch.key.ends_with('\0')) return std::move(mismatch.key);
  std::int64_t number = 0;
  std::memcpy(&number, mismatch.key.data(), sizeof number);
  std::string text;
  values::append_number(spec.columns[spec.key.front()].type, number, text);
  return text;
}

void TableReader::copy_source(const BatchVisitor& visit,
                              const std::function<void(std::size_t)>& near_the_end) const {
  std::vector<postgres::Extent> extents;
  pool_.use([&](postgres::Connection& source) {
    for (const postgres::Oid leaf : leaves_) {
      const auto extent = postgres::measure(source, copy_, leaf, config_.load.rows_per_range);
      if (!extent) fail(Fault::kRejected, "it was dropped while it was being read");
      extents.push_back(*extent);
    }
  });
  if (at_once_) extents = {postgres::whole_table(extents)};
  std::vector<std::pair<postgres::Extent, std::uint64_t>> ranges;
  for (const postgres::Extent& extent : extents) {
    for (std::uint64_t at = 0; at < extent.ranges(); ++at) ranges.emplace_back(extent, at);
  }

  std::atomic<std::size_t> next{0};
  const auto copy_ranges = [&](postgres::Connection& source) {
    for (std::size_t at = next++; at < ranges.size(); at = next++) {
      if (!postgres::scan_range(source, copy_, ranges[at].first, ranges[at].second, visit)) {
        fail(Fault::kRejected, "it was rewritten or truncated while it was being read");
      }
    }
  };
  // A small table's two sides are read at once.
  std::atomic<bool> told{ranges.size() <= 1};
  if (told) near_the_end(ranges.size());
  std::vector<std::future<void>> workers;
  while (workers.size() < std::min(config_.load.threads, ranges.size())) {
    workers.push_back(std::async(std::launch::async, [&] {
      try {
        pool_.use(copy_ranges);
        if (!told.exchange(true)) near_the_end(ranges.size());
      } catch (...) {
        next = ranges.size();
        throw;
      }
    }));
  }
  for (std::future<void>& worker : workers) worker.get();
}

void TableReader::look_up(std::span<const Suspect> suspects, std::size_t first,
                          const Found& found) const {
  const auto ask = [&](std::span<const Suspect> some) {
    const RowBatch keys = keys_of(some, copy_.key.size());
    for (const postgres::LookupRequest& lookup : lookups_) {
      look_up_all(pool_, lookup, keys,
                  [&](std::size_t at, std::span<const Cell> values) { found(first + at, values); });
    }
  };
  try {
    ask(suspects);
  } catch (const Error& error) {
    // The destination may have a key that the source's type cannot hold, and so does not have.
    // Any other refusal is repeated when there are no keys at all, or for a row that was seen.
    if (error.fault() != Fault::kRejected) throw;
    ask({});
    const std::size_t half = suspects.size() / 2;
    if (half == 0) {
      if (suspects.front().source.tally.rows != 0) throw;
      return;
    }
    look_up(suspects.first(half), first, found);
    look_up(suspects.subspan(half), first + half, found);
  }
}

bool TableReader::can_look_up(const Suspect& suspect) const {
  const postgres::LookupRequest& lookup = lookups_.front();
  if (!lookup.plain_keys) return true;
  RowBatch plain(copy_.key.size());
  return lookup.plain_keys->add(lookup, keys_of({&suspect, 1}, plain.width()), 0, plain);
}

std::vector<Reading> TableReader::read_source(std::span<const Suspect> suspects) const {
  std::vector<Reading> readings(suspects.size());
  RowBatch rows(copy_.columns.size());
  std::vector<std::pair<std::size_t, Reading>> undigested;
  const auto digest = [&] {
    const std::vector<RowDigest> digests = destination_.digest(*target_, rows);
    for (std::size_t row = 0; row < digests.size(); ++row) {
      const auto& [at, reading] = undigested[row];
      // Keys that are equal to PostgreSQL, as in citext, are distinct in the destination.
      if (digests[row].key != suspects[at].hash) continue;
      readings[at].tally.add(digests[row].row);
      readings[at].writer += reading.writer;
      readings[at].bytes += reading.bytes;
    }
    rows.clear();
    undigested.clear();
  };
  const auto found = [&](std::size_t at, std::span<const Cell> values) {
    const std::size_t before = rows.bytes();
    add_values(values, {}, rows);
    const auto writer = values::parse_number<postgres::Xid>(values.back().value_or(""));
    undigested.emplace_back(at, Reading{{}, writer.value_or(0), rows.bytes() - before});
    if (rows.bytes() >= kBatchBytes) digest();
  };
  // Hashed keys all share one search.
  const std::size_t step = lookups_.front().plain_keys ? suspects.size() : kKeysPerLookup;
  for (std::size_t first = 0; first < suspects.size(); first += step) {
    look_up(suspects.subspan(first, std::min(step, suspects.size() - first)), first, found);
  }
  digest();
  return readings;
}

void TableReader::read_destination(std::span<Suspect> suspects) const {
  // Nearly every row is of no interest, and one bit says so for most of them.
  constexpr std::size_t kBits = std::size_t{1} << 21;
  std::vector<bool> may_be(kBits);
  std::unordered_map<std::uint64_t, Tally*> tallies;
  std::vector<Tally> before;
  for (Suspect& suspect : suspects) {
    before.push_back(std::exchange(suspect.stored, {}));
    may_be[suspect.hash % kBits] = true;
    tallies[suspect.hash] = &suspect.stored;
  }
  RowBatch keys(copy_.columns.size());
  if (suspects.size() <= kKeysPerLookup) {
    for (const Suspect& suspect : suspects)
      add_delete_marker(target_->spec(), suspect.key, {}, keys);
  }
  // A stored key whose text does not lead back to it can only be found by reading every row.
  const bool by_key = std::ranges::equal(destination_.digest(*target_, keys), suspects, {},
                                         &RowDigest::key, &Suspect::hash);
  const auto count = [&](std::span<const RowDigest> digests, const KeyList&) {
    for (const RowDigest digest : digests) {
      const auto found = may_be[digest.key % kBits] ? tallies.find(digest.key) : tallies.end();
      if (found != tallies.end()) found->second->add(digest.row);
    }
  };
  destination_.scan(*target_, by_key ? &keys : nullptr, count);
  for (std::size_t at = 0; at < suspects.size(); ++at) {
    if (suspects[at].stored != before[at]) suspects[at].follows = true;
  }
}

RowBatch TableReader::present_rows(std::span<const Suspect> suspects, Version version) const {
  RowBatch rows(copy_.columns.size());
  RowBatch one(rows.width());
  std::vector<bool> present(suspects.size());
  look_up(suspects, 0, [&](std::size_t at, std::span<const Cell> values) {
    one.clear();
    add_values(values, version, one);
    if (present[at] || destination_.digest(*target_, one).front().key != suspects[at].hash) return;
    present[at] = true;
    add_values(values, version, rows);
  });
  const TableSpec& spec = target_->spec();
  // A marker that lacks a column of the sort order or the partitioning would not find its row.
  const auto locating = std::ranges::count_if(spec.columns, &Column::locates);
  if (static_cast<std::size_t>(locating) > spec.key.size()) return rows;
  for (std::size_t at = 0; at < suspects.size(); ++at) {
    if (!present[at]) add_delete_marker(spec, suspects[at].key, version, rows);
  }
  return rows;
}

void TableReader::read_keys_from(Version from,
                                 const std::function<void(std::uint64_t)>& visit) const {
  constexpr Version kHighest =
      Version::at(Version::kLastEpoch, (Lsn{1} << Version::kEpochShift) - 1);
  RowBatch keys(target_->spec().columns.size());
  const auto digest = [&] {
    for (const RowDigest one : destination_.digest(*target_, keys)) visit(one.key);
    keys.clear();
  };
  destination_.read_keys(*target_, {}, from, kHighest, [&](const RowBatch& row) {
    keys.append(row);
    if (keys.bytes() >= kBatchBytes) digest();
  });
  digest();
}

}  // namespace walferry::verify
