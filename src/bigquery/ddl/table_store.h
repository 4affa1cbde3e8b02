#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bigquery/client/rest.h"
#include "bigquery/ddl/manifest.h"

namespace walferry::bigquery {

// A view and the tables behind it, as they were read.
struct StoredView {
  std::optional<StoredTable> view;
  Manifest manifest;
  std::map<TableName, StoredTable> tables;
};

// A table's description leads back to its view, whose name may have changed since.
[[nodiscard]] std::string signpost(const TableName& view);
[[nodiscard]] std::optional<TableName> view_in_signpost(const StoredTable& table);

// What the view's text says, with no look at its tables. None if that name is not walferry's.
[[nodiscard]] std::optional<Manifest> peek_manifest(Rest& rest, const TableName& view);

// Throws kConfig if a row policy's filter names one of these fields, which are to lose their
// values. The filter would then let other rows through than it is meant to.
void require_unfiltered(Rest& rest, const TableName& table, const std::vector<std::string>& fields);

// Makes and changes the tables that a manifest names. No table or field gets values before it has
// the access rules that those had where they were. If that is refused, nothing takes another's
// place. Thread-safe.
class TableStore {
 public:
  explicit TableStore(Rest& rest) : rest_(rest) {}

  // False if someone else got there first. Adds to `created` before it makes a table.
  [[nodiscard]] bool store(const TableName& view, const StoredView& before,
                           const Manifest& manifest, std::vector<TableName>& created);

 private:
  // A table whose place another takes. It has no members if it has lost its view.
  struct Forebear {
    Generation generation;
    StoredTable stored;
  };

  [[nodiscard]] std::optional<Forebear> forebear_in(const StoredView& before,
                                                    const Manifest& manifest);
  void make(const TableName& view, ViewKind kind, const Generation& generation,
            const std::optional<Forebear>& forebear, std::vector<TableName>& created);
  [[nodiscard]] bool change(const StoredView& before, const Generation& generation);
  [[nodiscard]] bool hand_over(const Forebear& forebear, const Generation& generation);
  [[nodiscard]] std::vector<RowPolicy> policies_for(const Forebear& forebear,
                                                    const Generation& heir,
                                                    const Inheritance& inheritance);

  Rest& rest_;
};

}  // namespace walferry::bigquery
