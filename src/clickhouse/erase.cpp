#include "clickhouse/erase.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/timing.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/derived_object.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/ddl/swap.h"
#include "clickhouse/encoding/digest.h"
#include "clickhouse/history/names.h"
#include "clickhouse/leftovers.h"
#include "clickhouse/mutations.h"
#include "model/values.h"

namespace walferry::clickhouse {
namespace {

// A lightweight delete leaves its rows on the disk, behind a mask.
enum class Masked : std::uint8_t { kHidden, kSeen };

std::string sha256_in_hex(std::string_view bytes) {
  std::array<unsigned char, 32> hash{};
  if (EVP_Digest(bytes.data(), bytes.size(), hash.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    fail(Fault::kConfig, "OpenSSL has no SHA-256; check its configuration");
  }
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

// Holds for just the rows with that key, in any child. None if a write would refuse the key.
//
// The server keeps the text of statements, so a value that may say who somebody is goes in as a
// hash. Whole numbers and UUIDs go in as they are, which lets the table's index find them.
std::optional<std::string> key_condition(const TableTarget& target, const RowBatch& key) {
  std::vector<std::string> conditions = {own_rows(target.spec())};
  for (const std::size_t at : target.spec().key) {
    const Column& column = target.spec().columns[at];
    if (column.id == kChildColumn) continue;
    const Codec& codec = target.codecs()[at];
    const StoredType type = codec.type().plain();
    const Cell value = key.cell(0, at);
    std::string bytes;
    const Loss loss = put_row_binary(codec, value, bytes);
    if (loss != Loss::kNone && !codec.keeps_apart(loss)) return std::nullopt;
    const bool indexed = value && !type.array && loss == Loss::kNone &&
                         (type.family == Family::kInt || type.family == Family::kUInt ||
                          type.family == Family::kUuid);
    conditions.push_back(
        indexed
            ? fmt::format("{} = {}", identifier(column.name), exact_value(codec, *value).value())
            : fmt::format("SHA256(formatRow('RowBinary', CAST({} AS {}))) = unhex('{}')",
                          identifier(column.name), type.text(), sha256_in_hex(bytes)));
  }
  return join(conditions, " AND ");
}

class Eraser {
 public:
  Eraser(Cluster& cluster, const TableTarget& target, const Erasure& erasure)
      : cluster_(cluster), target_(target), erasure_(erasure), table_(target.table()) {}

  // `key` holds for the rows of one key.
  std::uint64_t erase_key(const std::string& key) {
    if (!target_.spec().has_child_column()) return erase_row(key);
    const std::string child = identifier(hidden_name(kChildColumn));
    std::uint64_t found = 0;
    for (const Row& row : select(fmt::format("DISTINCT toString({})", child), key, Masked::kSeen)) {
      found += erase_row(fmt::format("{} AND {} = {}", key, child, literal(row.at(0))));
    }
    return found;
  }

 private:
  // A replica that is down still has the rows on its disk, so this fails until it is back.
  [[nodiscard]] std::vector<Row> select(const std::string& what, const std::string& condition,
                                        Masked masked) const {
    return cluster_.entry().select(
        fmt::format("SELECT {} FROM {} WHERE {}", what,
                    cluster_.across_servers(table_.space, table_), condition),
        {{"apply_deleted_mask", masked == Masked::kSeen ? "0" : "1"},
         {"empty_result_for_aggregation_by_empty_set", "0"}});
  }

  [[nodiscard]] std::uint64_t count(const std::string& condition, Masked masked) const {
    const std::string what = fmt::format("toString(uniqExact({}, {}))", kVersion, kIsDeleted);
    return values::parse_number<std::uint64_t>(select(what, condition, masked).at(0).at(0)).value();
  }

  // Gives the command unless no row meets the condition, and returns once none does.
  void remove(const std::string& condition, Masked masked, const std::string& command) const {
    if (count(condition, masked) == 0) return;
    begin_mutation(cluster_, table_, "ALTER TABLE", command);
    const bool ended = await_mutations(cluster_, table_, Clock::duration::max()).ended_or_fail();
    if (ended && count(condition, masked) == 0) return;
    fail(Fault::kTransient, "{}: a deletion ended and left rows, as when it is killed; try again",
         table_.text());
  }

  void remove(const std::string& condition) const {
    remove(condition, Masked::kHidden, "DELETE WHERE " + condition);
  }

  // Each condition is closed above, so a statement that comes late takes no newer row.
  [[nodiscard]] std::uint64_t erase_row(const std::string& row) const {
    const std::string stored =
        fmt::format("{} AND {} < {}", row, kVersion, literal(erasure_.below));
    const auto newest = [&](const std::string& condition) {
      const std::string what = fmt::format("toString(max({}))", kVersion);
      return "toUInt128(" + literal(select(what, condition, Masked::kHidden).at(0).at(0)) + ")";
    };
    const std::string latest = newest(stored);
    std::string unwanted = stored;
    if (erasure_.live) unwanted += fmt::format(" AND {} < {}", kVersion, latest);
    // The latest in a history may be from a load that was given up, and that readers never see.
    if (erasure_.live && target_.spec().history != 0) {
      const std::string shown =
          fmt::format("{} AND {} >= {}", stored, history::kUntil, erasure_.below.commit);
      unwanted += fmt::format(" AND {} != {}", kVersion, newest(shown));
    }
    const std::uint64_t found = count(unwanted, Masked::kSeen);

    // A deletion lands part by part, so nothing may go together with a row that it hides.
    if (found != 0 && target_.spec().history == 0) {
      remove(fmt::format("{} AND {} = 0 AND {} < {}", stored, kIsDeleted, kVersion, latest));
    }
    if (target_.overlaid()) delete_from_overlay(cluster_.entry(), table_, unwanted);
    if (found == 0) return 0;
    remove(unwanted);
    remove(unwanted, Masked::kSeen, "APPLY DELETED MASK");
    return found;
  }

  Cluster& cluster_;
  const TableTarget& target_;
  const Erasure& erasure_;
  const TableName& table_;
};

std::uint64_t erase_in(Cluster& cluster, const TableTarget& target, const Erasure& erasure) {
  const std::optional<std::string> key = key_condition(target, *erasure.key);
  cluster.catch_up(target.table());
  const std::uint64_t found = key ? Eraser(cluster, target, erasure).erase_key(*key) : 0;
  // A merge also leaves what it has replaced, so this is due even if no row was found.
  await_replaced_parts(cluster, target.table());
  return found;
}

// A process that is killed early in a reload leaves a staging table that no record names. Its types
// may be others than the spec's.
std::vector<std::shared_ptr<const TableTarget>> staged_beside(Cluster& cluster,
                                                              const TableTarget& target) {
  const TableSpec& spec = target.spec();
  std::vector<std::shared_ptr<const TableTarget>> staged;
  for (const Object& object : survey(cluster, cluster.nodes().front(), spec.name).all) {
    const auto has = [&](const std::string& name) {
      return find_column(object.columns, name) != nullptr;
    };
    if (object.name.table.starts_with(staging_prefix(spec.name)) && object.marker.stamp.empty() &&
        object.name != target.table() && std::ranges::all_of(key_names(spec), has)) {
      staged.push_back(make_target(cluster, spec, object.marker, object.name, object.columns));
    }
  }
  return staged;
}

}  // namespace

std::uint64_t erase(Cluster& cluster, const TableTarget& target, const Erasure& erasure) {
  std::uint64_t found = erase_in(cluster, target, erasure);
  for (const auto& staged : staged_beside(cluster, target)) {
    found += erase_in(cluster, *staged, erasure);
  }
  await_dropped_tables(cluster, target.spec().name);
  return found;
}

}  // namespace walferry::clickhouse
