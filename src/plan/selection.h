#pragma once

#include <chrono>
#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "config/config.h"
#include "config/naming.h"
#include "config/url.h"
#include "model/not_copied.h"
#include "plan/desired_table.h"
#include "plan/exclusions.h"
#include "plan/unmatched.h"
#include "postgres/catalog/catalog.h"
#include "state/record.h"

// From the configuration and a source's catalog to the copies that should exist. No I/O.
namespace walferry {

// One source's part of the configuration. Sessions are started again when it changes.
struct SourceSetup {
  std::string config_name;
  SourceConfig source;
  DestinationConfig destination;
  // Those that this source takes part in, with no other member.
  std::vector<UnifiedConfig> unified;

  [[nodiscard]] static SourceSetup of(const Config& config, const SourceConfig& source);
  [[nodiscard]] std::string slot() const { return slot_name(config_name, source.name); }
  // As in TableSpec. Unlike the slot's name, it differs for any two sources.
  [[nodiscard]] std::string owner() const { return config_name + "/" + source.name; }
  [[nodiscard]] std::string publication() const {
    return keeps_publication() ? slot() : source.publication;
  }
  [[nodiscard]] postgres::PublicationNames publications() const {
    return {publication(), keeps_publication() ? insert_publication_name(slot()) : ""};
  }
  // Those that the stream is to carry.
  [[nodiscard]] std::vector<std::string> streamed_publications(const Checkpoint& checkpoint) const {
    if (checkpoint.insert_publication == 0) return {publication()};
    return {publication(), publications().inserts};
  }
  [[nodiscard]] bool streams() const { return source.mode != Mode::kLoadOnly; }
  [[nodiscard]] bool keeps_publication() const { return streams() && source.publication.empty(); }

  bool operator==(const SourceSetup&) const = default;
};

// For every connection to a source. BigQuery's strings must be UTF-8, while ClickHouse's hold any
// bytes.
[[nodiscard]] inline postgres::Endpoint source_endpoint(const SourceSetup& setup,
                                                        std::chrono::milliseconds timeout,
                                                        std::stop_token abort = {}) {
  return {.url = setup.source.url,
          .timeout = timeout,
          .abort = std::move(abort),
          .utf8_keys = destination_kind(setup.destination.url) == DestinationKind::kBigQuery,
          .password_command = setup.source.password_command,
          .uses_log = setup.streams()};
}

// Where a table that is a member of `unified` goes.
[[nodiscard]] TableKey unified_key(const SourceSetup& setup, const UnifiedConfig& unified,
                                   const TableName& table);

// A selected table that is not copied.
struct Refusal {
  TableName table;
  TableKey key;
  std::string reason;
  // Only a pattern asks for it, and its absence is worth a notice and no more.
  bool skipped = false;
  // The configuration asks for this very table.
  bool named = false;
  // It is only the table's history that is refused.
  bool history = false;
};

[[nodiscard]] std::string describe(const Refusal& refusal);

struct Selection {
  std::map<TableKey, DesiredTable> desired;
  std::vector<Refusal> refused;
  // Those, and the tables that are left out unless they are named.
  std::vector<NotCopied> not_copied;
  std::vector<std::string> notices;
  // Patterns that match no table, and never did.
  std::vector<std::string> mistakes;
  std::vector<UnmatchedColumn> unmatched;
  // To be stored no later than the state of any copy that was planned with it.
  ExclusionRecord exclusions;
};

// Throws kConfig for a publication that is missing, or leaves out some kind of row change.
void require_all_row_changes(const SourceSetup& setup, const postgres::Publication& publication);

// For postgres::read_catalog.
[[nodiscard]] std::set<postgres::Oid> choose_tables(const SourceSetup& setup,
                                                    const postgres::Catalog& catalog);
[[nodiscard]] Selection select(const SourceSetup& setup, const postgres::Catalog& catalog,
                               const Known& known);

}  // namespace walferry
