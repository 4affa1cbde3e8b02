#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "model/row_batch.h"
#include "model/schema.h"

// A hashed column has, in place of each value, the HMAC-SHA-256 of PostgreSQL's text for it.
//
// The source finds a row only by its plain key. So the stream's chunks have plain text, and are
// hashed as they are brought into their target's shape. A read of a table hashes its rows at once.
// What comes from a destination or from a spec, such as a backfill, is hashed already.
namespace walferry {

class HashSecret {
 public:
  HashSecret() = default;
  explicit HashSecret(std::string secret);

  [[nodiscard]] bool empty() const { return secret_.empty(); }
  // Tells it from any other secret. Unlike the secret, it may be stored.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  // In lower-case hex. Thread-safe.
  [[nodiscard]] std::string hash(std::string_view text) const;

  bool operator==(const HashSecret&) const = default;

 private:
  std::string secret_;
  std::string fingerprint_;
};

// Some of a table's columns, and the secret to hash them with.
struct HashedColumns {
  HashSecret secret;
  std::set<ColumnId> ids;

  // Throws a final Error if the spec's hashes are those of another secret.
  [[nodiscard]] static HashedColumns of(const TableSpec& spec, const HashSecret& secret);

  [[nodiscard]] bool empty() const { return ids.empty(); }
  [[nodiscard]] bool contains(ColumnId id) const { return ids.contains(id); }
  // Adds a value of the source's to the row that has been begun, as it is to be stored.
  void add(ColumnId id, Cell value, RowBatch& rows) const {
    if (value && contains(id)) return rows.add(secret.hash(*value));
    rows.add(value);
  }
};

// The column as it is stored once it is hashed. It tells nothing of its type, labels or default.
[[nodiscard]] Column as_hashed(Column column, const HashSecret& secret);

// Whether every destination gives this column's values back in PostgreSQL's very text, so that
// values which were stored plain can get their hashes later.
[[nodiscard]] bool reads_back(const Column& column);

}  // namespace walferry
