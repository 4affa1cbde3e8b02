#include "clickhouse/unified/shared_columns.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "clickhouse/client/sql.h"

namespace walferry::clickhouse {
namespace {

// A command that succeeds only once for a column as it now stands, as constraints' names are
// unique. Without it, a process that is slow to widen a column could narrow it again.
std::string guard(const StoredColumn& column) {
  return fmt::format("ADD CONSTRAINT walferry_{} ASSUME 1", fingerprint(column.definition()));
}

// Throws kConfig if one of `others` has the column with a type that `conflicts`.
template <typename Test>
void refuse_any(const TableSpec& spec, const Member& member, const std::string& column,
                const std::vector<Member>& others, const Test& conflicts) {
  for (const Member& other : others) {
    const Member::Claim* theirs = other.claim_on(column);
    if (theirs == nullptr || !conflicts(theirs->type)) continue;
    if (member.native_types != other.native_types) {
      fail(Fault::kConfig,
           "{}: its members share the column \"{}\", and only some have native types; run "
           "`walferry resync --retype` for \"{}\" too, or evict it if it has left",
           spec.name.text(), column, (member.native_types ? other : member).record_source);
    }
    fan_in::refuse_types(spec.name, member, *member.claim_on(column), other, *theirs);
  }
}

// A table that the user made has no comments to go by, but members' columns never have a default.
void require_ours(const TableSpec& spec, const StoredColumn& column, const StoredColumns& actual) {
  if (made_by_user(actual) ? column.fill.empty() : column.comment.starts_with(kOurColumn)) return;
  fail(Fault::kConfig,
       "{}: \"{}\" has a column \"{}\", and the table has one of that name that is not walferry's; "
       "rename that one, or use column_names or exclude_columns",
       spec.name.text(), spec.record_source.value_or(""), column.name);
}

[[noreturn]] void refuse_key_type(const TableSpec& spec, const std::string& column,
                                  std::string_view type, std::string_view other,
                                  std::string_view other_type) {
  fail(Fault::kConfig,
       "{}: the key or order column \"{}\" is {} in \"{}\" and {} in {}, and ClickHouse cannot "
       "change its type; give it one type for all with column_types",
       spec.name.text(), column, type, spec.record_source.value_or(""), other_type, other);
}

// Even a column of the sort key can get more labels.
bool are_enums(const std::optional<StoredType>& one, const StoredType& other) {
  return one && one->family == Family::kEnum && other.family == Family::kEnum;
}

std::string holders_of(const std::vector<Member>& others) {
  if (others.empty()) return "the table";
  return "the table that \"" + others.front().record_source + "\" writes to";
}

// Tells a column from any earlier one of its name.
std::string new_comment() {
  return fmt::format("{} column {}", kOurColumn, random_id());
}

// The next step in giving a column a type that does not hold its values. Readers keep those until
// their member has reloaded, so they are converted where ClickHouse cannot fail at it: into text,
// and from there into NULL at worst. Otherwise the column goes, and the next step adds it again.
std::string retype_command(const StoredColumn& column, const std::optional<StoredType>& from,
                           StoredType to) {
  const auto is_whole = [](const StoredType& type) {
    return type.family == Family::kBool || type.family == Family::kInt ||
           type.family == Family::kUInt;
  };
  const bool direct =
      from &&
      ((from->family == Family::kString && !from->low_cardinality && to.family != Family::kBool) ||
       to.family == Family::kString || (is_whole(*from) && is_whole(to)));
  const bool can_fail = to.array || to.family == Family::kEnum || to.family == Family::kJson;
  if (!from || from->array || can_fail || (!direct && to.family == Family::kBool)) {
    return "DROP COLUMN IF EXISTS " + identifier(column.name);
  }
  if (!direct) to = {.nullable = true};
  return "MODIFY COLUMN " + StoredColumn{column.name, to.text(), "", new_comment()}.definition();
}

// Before walferry's trailing columns.
std::string add_command(StoredColumn column, const StoredColumns& actual) {
  const auto trailing = std::ranges::find(actual, kVersion, &StoredColumn::name);
  if (column.comment == kOurColumn || trailing == actual.begin()) {
    return "ADD COLUMN IF NOT EXISTS " + column.definition();
  }
  column.comment = new_comment();
  return fmt::format("ADD COLUMN IF NOT EXISTS {} AFTER {}", column.definition(),
                     identifier(std::prev(trailing)->name));
}

}  // namespace

Member make_member(const TableSpec& spec, const Design& design) {
  Member member{.record_source = spec.record_source.value_or(""),
                .owner = spec.owner,
                .hash_key = spec.hash_key,
                .fresh = spec.fresh,
                .native_types = spec.native_types};
  for (std::size_t at = 0; at < spec.columns.size(); ++at) {
    member.columns.push_back({spec.columns[at].name, design.types[at]});
  }
  for (const std::size_t at : spec.key) member.key.push_back(spec.columns[at].name);
  return member;
}

std::string key_text(const Member& member) {
  return "the key (" + join(member.key) + ")";
}

std::string type_text(const Member::Claim& claim) {
  StoredType type = claim.type.plain();
  type.nullable = false;
  return type.text();
}

std::optional<Member::Claim> widened(Member::Claim claim, const Member::Claim& other) {
  const auto wider = widen(claim.type, other.type);
  if (!wider) return std::nullopt;
  claim.type = *wider;
  return claim;
}

void check_compatible(const TableSpec& spec, const TableSpec& peer, const Features& features) {
  const Design design = design_table(spec, features);
  const Design theirs = design_table(peer, features);
  const Member member = make_member(spec, design);
  const Member other = make_member(peer, theirs);
  if (design.layout != theirs.layout) {
    fan_in::refuse_keys(spec.name, member, design.layout, other, theirs.layout);
  }
  for (std::size_t at = 0; at < spec.columns.size(); ++at) {
    const Column& column = spec.columns[at];
    const StoredType* claimed = other.type_of(column.name);
    if (column.locates && claimed != nullptr && claimed->plain() != design.types[at].plain() &&
        !are_enums(*claimed, design.types[at])) {
      refuse_key_type(spec, column.name, design.types[at].text(), "\"" + other.record_source + "\"",
                      claimed->text());
    }
  }
  fan_in::check_agreement(spec.name, member, {other});
}

std::vector<std::string> plan_widening(const TableSpec& spec, const Design& design,
                                       const StoredColumns& actual,
                                       const std::vector<Member>& others) {
  const Member member = make_member(spec, design);
  std::vector<std::string> commands;
  // Each goes to the same place, so the last is added first.
  for (const StoredColumn& wanted : design.columns | std::views::reverse) {
    const StoredColumn* present = find_column(actual, wanted.name);
    const StoredType* type = member.type_of(wanted.name);
    const auto disagrees = [&](const StoredType& theirs) { return !widen(theirs, *type); };
    if (present == nullptr) {
      // The column goes to whoever comes first, unless two have come at once.
      if (type != nullptr) refuse_any(spec, member, wanted.name, others, disagrees);
      commands.push_back(add_command(wanted, actual));
      continue;
    }
    if (type != nullptr) require_ours(spec, *present, actual);
    if (type == nullptr || serves(present->type, wanted.type)) continue;
    const auto stored = parse_type(present->type);
    if (std::ranges::find(spec.columns, wanted.name, &Column::name)->locates &&
        !are_enums(stored, *type)) {
      refuse_key_type(spec, wanted.name, wanted.type, holders_of(others), present->type);
    }
    const auto wider = stored ? widen(*stored, *type) : std::nullopt;
    if (wider && wider == stored) continue;
    if (!wider) {
      // The column is free once each of its members waits for a type that it cannot hold.
      refuse_any(spec, member, wanted.name, others, [&](const StoredType& theirs) {
        return !stored || widen(*stored, theirs) || disagrees(theirs);
      });
    }
    commands.push_back(guard(*present));
    commands.push_back(
        wider ? fmt::format("MODIFY COLUMN {} {}", identifier(wanted.name), wider->text())
              : retype_command(*present, stored, *type));
  }
  return commands;
}

}  // namespace walferry::clickhouse
