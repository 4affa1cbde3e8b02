#include "postgres/catalog/slot_owner.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/log.h"
#include "postgres/client/sql.h"

namespace walferry::postgres {
namespace {

constexpr std::string_view kSignature = "Kept by walferry for ";

std::string in_words(const std::string& owner) {
  const std::size_t slash = owner.find('/');
  return fmt::format(R"(name "{}" with source "{}")", owner.substr(0, slash),
                     owner.substr(slash + 1));
}

}  // namespace

void require_no_other_owner(Connection& connection, const std::string& slot,
                            const std::string& owner) {
  const Result result =
      connection.query(fmt::format(R"(
    SELECT (SELECT obj_description(oid, 'pg_publication') FROM pg_publication WHERE pubname = {}),
      EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND classid::int8 = {} AND objid::int8 <> {}))",
                                   quote_literal(slot), lock_key_sql(slot), lock_key_sql(owner)));
  const std::string comment = result.front().text(0);
  if (comment.starts_with(kSignature) && comment.substr(kSignature.size()) != owner) {
    refuse_shared_slot(slot, owner, comment.substr(kSignature.size()));
  }
  if (result.front().flag(1)) refuse_shared_slot(slot, owner, "");
}

void lock_as_owner(Connection& connection, const std::string& slot, const std::string& owner) {
  connection.query(fmt::format("SELECT pg_try_advisory_lock_shared({}, {})", lock_key_sql(slot),
                               lock_key_sql(owner)));
}

void sign_publication(Connection& connection, const std::string& slot, const std::string& owner) {
  constexpr const char* kUnsigned = R"(
    SELECT FROM pg_publication WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE')
      AND obj_description(oid, 'pg_publication') IS NULL AND NOT pg_is_in_recovery())";
  if (connection.query(kUnsigned, {slot}).empty()) return;
  try {
    connection.query(fmt::format("SET LOCAL lock_timeout = '1s'; COMMENT ON PUBLICATION {} IS {}",
                                 quote_name(slot), quote_literal(std::string(kSignature) + owner)));
  } catch (const Error& error) {
    if (connection.broken()) throw;
    log::debug("cannot comment on the publication {}: {}", slot, error.what());
  }
}

void refuse_shared_slot(const std::string& slot, const std::string& owner,
                        const std::string& other) {
  fail(Fault::kConfig,
       "{} comes to the slot name {}, which {} already has; give this configuration or this source "
       "another name",
       in_words(owner), slot,
       other.empty() ? "a running walferry of another name" : in_words(other));
}

}  // namespace walferry::postgres
