#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "postgres/replication/pgoutput.h"
#include "stream/routes.h"

namespace walferry {

// Turns the changes of one Relation into rows for one route. No I/O.
class Binding {
 public:
  Binding(RoutePtr route, const postgres::Relation& relation);

  [[nodiscard]] const Route& route() const { return *route_; }
  // As in Route.
  [[nodiscard]] Lsn accept_from() const { return accept_from_; }
  [[nodiscard]] const std::shared_ptr<const std::vector<ColumnId>>& columns() const {
    return columns_;
  }

  // What in this change the route does not explain, if anything. `partition` is the one that the
  // stream has just said the row is in, or null.
  [[nodiscard]] std::optional<std::string> misfit(const postgres::Commit& commit,
                                                  const postgres::RowChange& change,
                                                  const postgres::Relation* partition) const;
  // The size of the new row's replicated values.
  [[nodiscard]] std::size_t text_size(const postgres::RowChange& change) const;
  // Whether the change is of a kind that the copy takes from the stream.
  [[nodiscard]] bool takes(const postgres::RowChange& change) const {
    using Operation = postgres::RowChange::Operation;
    if (change.operation == Operation::kDelete && route_->keeps.deleted) return false;
    return method_ != Method::kInserts || change.operation == Operation::kInsert;
  }
  // Adds the rows for a change that fits.
  void add(Version version, const postgres::RowChange& change, Chunk& chunk) const;
  // The same for a table with no key. Its rows take `number`, and for an update the next one too.
  void add_without_key(Version version, postgres::Xid xid, std::uint64_t number,
                       const postgres::RowChange& change, RowHasher& hasher, Chunk& chunk) const;

 private:
  struct Place {
    std::size_t field = 0;
    const Column* column = nullptr;
    // An enum's labels, sorted.
    std::optional<std::vector<std::string_view>> labels;
  };

  void bind(const Layout& layout, const postgres::Relation& relation);
  [[nodiscard]] bool identity_suffices(const postgres::Relation& relation) const;
  [[nodiscard]] bool knows_bounds(postgres::Oid partition, const postgres::Commit& commit) const;
  [[nodiscard]] bool has_labels(const Place& place, std::string_view text) const;
  [[nodiscard]] bool moved(const postgres::RowChange& change) const;

  [[nodiscard]] bool has_whole_rows(const postgres::RowChange& change) const;

  RoutePtr route_;
  Method method_ = route_->shape.method;
  bool with_removals_ = route_->spec.has_removals();
  Lsn accept_from_;
  // The value of kChildColumn, or empty.
  std::string child_;
  std::optional<std::string> problem_;
  Lsn until_ = std::numeric_limits<Lsn>::max();
  std::size_t width_;
  std::vector<Place> places_;
  // The columns by which a delete finds its row.
  std::vector<std::string> locating_names_;
  std::shared_ptr<const std::vector<ColumnId>> columns_;
};

}  // namespace walferry
