#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bigquery/client/appender.h"
#include "bigquery/ddl/catalog.h"
#include "bigquery/history/announcements.h"
#include "bigquery/history/views.h"

namespace walferry::bigquery {

// The DDL of histories and their unions: it changes a manifest as Catalog does, and then brings
// what is made from that up to date. Every step can be repeated. Thread-safe.
class HistoryCatalog {
 public:
  HistoryCatalog(Rest& rest, Appender& appender, Catalog& catalog, Announcements& announcements)
      : rest_(rest), appender_(appender), catalog_(catalog), announcements_(announcements) {}

  // As in TableCatalog. `fresh` is the table of a history that has none, and `model` is as in
  // Manifest. The last two give the manifest that was stored.
  [[nodiscard]] std::vector<std::string> plan(const TableSpec& spec, const TableName& fresh);
  [[nodiscard]] Manifest create(const TableSpec& spec, const std::optional<TableName>& model);
  [[nodiscard]] std::optional<Manifest> alter(const TableSpec& from, const TableSpec& to,
                                              const TableName& table);
  // Whether all that is made from the manifest is there, and right.
  [[nodiscard]] bool is_intact(const Manifest& manifest);

  // `name` is that of the union view or unified table.
  void join(const TableName& name, const std::string& hash_key, const std::string& record_source,
            const TableSpec& member, const TableName& table);
  void leave(const TableName& name, const std::string& record_source);
  // Those that a rename or a drop has left behind. Another history may have taken the name since.
  void drop_companions(const TableName& name);

 private:
  void remove_retired_values(const Manifest& manifest);
  // From the companions that a rename has left behind.
  void pass_on_grants(const TableName& from, const TableName& to);
  [[nodiscard]] std::optional<StoredTable> find(const Companion& companion);
  // The first name among them that is someone else's.
  [[nodiscard]] std::optional<TableName> taken_name(const TableName& name, ViewKind kind);
  void require_free_names(const TableName& name, ViewKind kind);
  void install_companions(const TableName& name, ViewKind kind);

  Rest& rest_;
  Appender& appender_;
  Catalog& catalog_;
  Announcements& announcements_;
};

}  // namespace walferry::bigquery
