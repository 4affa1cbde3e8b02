#pragma once

#include <string>

#include "bigquery/ddl/manifest.h"

// Who may write under a name, and how members join and leave a view. No I/O. Every step can be
// repeated.
namespace walferry::bigquery {

// That `wanted` may write under a name that has a manifest. Throws kConfig.
void check_claim(const Manifest& manifest, ViewKind kind, const TableName& name,
                 const Member& wanted);

void join_union(Manifest& manifest, const TableName& name, const std::string& hash_key,
                const std::string& record_source, const TableSpec& member);
// Makes a union's member read what the view with the manifest `own` shows.
void follow_view(Member& member, const Manifest& own);
void remove_member(Manifest& manifest, const std::string& record_source);

}  // namespace walferry::bigquery
