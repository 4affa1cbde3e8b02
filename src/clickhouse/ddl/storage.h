#pragma once

#include <memory>
#include <string>
#include <vector>

#include "clickhouse/ddl/derived_object.h"
#include "clickhouse/encoding/target.h"

// The MergeTree tables that hold rows: what a source's own tables and unified ones have in common.
namespace walferry::clickhouse {

constexpr std::string_view kKeyCodec = "CODEC(Delta, Default)";

// For comparing expressions, which the server prints in its own way.
[[nodiscard]] std::string squeezed(std::string expression);
// Whether a table with these columns is one that a ClickPipes or PeerDB pipe has made.
[[nodiscard]] bool is_pipes(const StoredColumns& columns);

[[nodiscard]] Marker make_marker(Cluster& cluster, const TableSpec& spec, const Design& design,
                                 const std::string& id);

// Whether each replica of its database has the table with rows of its own.
[[nodiscard]] bool is_stranded(Cluster& cluster, const Object& table);
// A table of its own is swapped for that, but a unified one never is.
[[nodiscard]] Error stranded_error(const Object& unified);

// What the server can do, for the table with this marker. Its timestamps keep their range, or the
// rows that are there would differ from those that are written, and from what `verify` expects.
[[nodiscard]] Features features_for(const Cluster& cluster, const Marker& marker);

// What shows that readers of the table could land on another server; empty if nothing does.
[[nodiscard]] std::string sign_of_replicas(Cluster& cluster, Server& server,
                                           const TableName& table);
// Throws kConfig if the table cannot be at the spec's name on this server: `objects` holds what is
// in the way. A foreign table passes only if it is empty and as the design says.
void check_names_free(Cluster& cluster, Server& server, const TableSpec& spec, const Design& design,
                      const Objects& objects);

// Nothing, if the database is known to be there.
[[nodiscard]] std::vector<std::string> database_statements(const Node& node,
                                                           const std::string& database);
// Makes the table `name` ours: by creating it, or by claiming the empty one that is `present`.
[[nodiscard]] std::vector<std::string> claim_statements(Cluster& cluster, const Node& node,
                                                        const TableName& name,
                                                        const Object* present, const Design& design,
                                                        const Marker& marker,
                                                        bool database_seen = false);

[[nodiscard]] std::string alter_statement(const Node& node, const TableName& table,
                                          const std::vector<std::string>& commands);
// Waits until each has taken effect. An ALTER may have yet to reach the other replicas.
void run(const Node& node, const std::vector<std::string>& statements);
void rename(const Node& node, const TableName& from, const TableName& to);

// Encodes for the types that the table really has, so that the server never narrows a value.
[[nodiscard]] std::shared_ptr<const TableTarget> make_target(const Cluster& cluster,
                                                             const TableSpec& spec,
                                                             const Marker& marker,
                                                             const TableName& table,
                                                             const StoredColumns& actual);

}  // namespace walferry::clickhouse
