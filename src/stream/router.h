#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "postgres/replication/pgoutput.h"
#include "stream/binding.h"
#include "stream/routes.h"
#include "write/writer.h"

namespace walferry {

// Gathers a stream's changes into chunks for the writer. Only the stream's thread uses it.
class Router {
 public:
  struct Limits {
    std::size_t chunk_rows = 0;
    std::size_t row_bytes = 0;
  };

  // `patience` is called while it waits, for room or for an answer, and may throw.
  Router(SourceLink& link, RouteTable& routes, Inbox& inbox, Writer& writer, Limits limits,
         std::function<void()> patience)
      : link_(link),
        routes_(routes),
        inbox_(inbox),
        writer_(writer),
        limits_(limits),
        patience_(std::move(patience)) {}

  void relation(postgres::Relation relation);
  void row(const postgres::Commit& commit, Lsn lsn, const postgres::RowChange& change);
  void truncate(const postgres::Commit& commit, Lsn lsn, const std::vector<postgres::Oid>& tables);
  // Whether those two would hold the checkpoint back for the change.
  [[nodiscard]] bool takes(const postgres::Commit& commit, const postgres::RowChange& change);
  [[nodiscard]] bool takes(const postgres::Commit& commit,
                           const std::vector<postgres::Oid>& truncated);
  // For a change that is not routed.
  void skip() { announced_ = {}; }

  // Hands all open chunks to the writer.
  void flush();
  void wait_for_room();
  [[nodiscard]] bool has_open_chunks() const { return !open_.empty(); }

 private:
  struct Table {
    postgres::Relation relation;
    std::uint64_t generation = 0;
    std::vector<Binding> bindings;
  };

  void bind(Table& table);
  [[nodiscard]] std::optional<SchemaMismatch> mismatch_in(
      const Binding& binding, const postgres::Commit& commit, const postgres::RowChange& change,
      const postgres::Relation* partition) const;
  void resolve_mismatches(Table& table, const postgres::Commit& commit,
                          const postgres::RowChange& change, const postgres::Relation* partition);
  void ask(SchemaMismatch mismatch);
  Chunk& chunk_for(const Binding& binding, const postgres::Commit& commit);
  void hand_over(Chunk chunk);

  SourceLink& link_;
  RouteTable& routes_;
  Inbox& inbox_;
  Writer& writer_;
  const Limits limits_;
  const std::function<void()> patience_;

  std::unordered_map<postgres::Oid, Table> tables_;
  // The last two Relation messages since the last change. For a partition's first row, they are
  // its root's and its own.
  std::pair<postgres::Oid, postgres::Oid> announced_;
  std::map<const TableChannel*, Chunk> open_;
  std::size_t open_bytes_ = 0;
  // One record of the log can insert many rows, which then share a position. It is longer in bytes
  // than they are many, so their numbers count on from that position and reach no other's.
  Lsn last_lsn_ = 0;
  std::uint64_t row_number_ = 0;
  RowHasher hasher_;
};

}  // namespace walferry
