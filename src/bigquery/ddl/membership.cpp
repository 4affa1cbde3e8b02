#include "bigquery/ddl/membership.h"

#include <algorithm>

#include "base/error.h"
#include "bigquery/ddl/column_sql.h"
#include "bigquery/ddl/member_design.h"

namespace walferry::bigquery {

void check_claim(const Manifest& manifest, ViewKind kind, const TableName& name,
                 const Member& wanted) {
  const std::string view = view_name(name).text();
  if (manifest.name != name) {
    fail(Fault::kConfig, "{} and {} would both be {} in BigQuery; give one another name",
         manifest.name.text(), name.text(), view);
  }
  if (manifest.kind != kind) {
    fail(Fault::kConfig,
         "{} is already another kind of copy; drop that view, or choose another name", view);
  }
  const Member* present = find_member(manifest.live.members, wanted.record_source);
  if (kind != ViewKind::kSingle && kind != ViewKind::kHistory) {
    fan_in::check_owner(name, wanted, present);
  } else if (present != nullptr && present->owner != wanted.owner) {
    fail(Fault::kConfig, "{} is written by {}, not by {}; choose another name", view,
         present->owner, wanted.owner);
  }
}

void join_union(Manifest& manifest, const TableName& name, const std::string& hash_key,
                const std::string& record_source, const TableSpec& member) {
  TableSpec spec = member;
  spec.name = name;
  spec.record_source = record_source;
  spec.hash_key = hash_key;
  check_spec(spec, {});
  Member wanted = member_for(member);
  wanted.record_source = record_source;
  wanted.view = view_name(member.name);
  // Its fields are the columns of its own view.
  for (MemberColumn& column : wanted.columns) {
    column.field = {column.name, shown_type(column)};
    column.mapping = {.exact = column.mapping.exact, .was_text = column.mapping.was_text};
  }
  const ViewKind kind = member.history != 0 ? ViewKind::kHistoryUnion : ViewKind::kUnion;
  if (!manifest.empty()) check_claim(manifest, kind, name, wanted);
  fan_in::check_agreement(name, wanted, manifest.live.members);
  manifest.kind = kind;
  manifest.name = name;
  manifest.hash_key = column_name(hash_key);
  if (Member* present = find_member(manifest.live.members, record_source)) {
    *present = std::move(wanted);
  } else {
    manifest.live.members.push_back(std::move(wanted));
  }
}

void follow_view(Member& member, const Manifest& own) {
  const Member& stored = own.live.members.front();
  if (const std::optional<MemberHistory>& details = stored.history) {
    member.history = {own.name, details->table, details->announcements};
  }
  member.view = view_name(own.name);
  member.native_types = stored.native_types;
  member.columns.clear();
  for (const MemberColumn& column : stored.columns) {
    if (is_hidden(column.id)) continue;
    MemberColumn& shown =
        member.columns.emplace_back(MemberColumn{column.id,
                                                 column.name,
                                                 column.source_type,
                                                 column.number,
                                                 {column.name, shown_type(column)}});
    shown.mapping = {.exact = column.keeps_exact(), .was_text = column.mapping.was_text};
    shown.labels = column.labels;
    shown.hashed = column.hashed;
  }
  // The hidden columns come first.
  const std::size_t hidden = stored.columns.size() - member.columns.size();
  member.key.clear();
  for (const std::size_t position : stored.key) {
    if (position >= hidden) member.key.push_back(position - hidden);
  }
}

void remove_member(Manifest& manifest, const std::string& record_source) {
  if (manifest.kind != ViewKind::kUnified && !manifest.is_union()) return;
  if (find_member(manifest.live.members, record_source) == nullptr) return;
  std::erase_if(manifest.live.members,
                [&](const Member& member) { return member.record_source == record_source; });
  manifest.live.has_strays = !manifest.is_union();
  if (!manifest.empty() || manifest.is_union()) return;
  manifest.discard_pending();
  manifest.discarded.push_back(std::exchange(manifest.live, {}).table);
}

}  // namespace walferry::bigquery
