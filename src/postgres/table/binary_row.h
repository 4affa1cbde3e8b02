#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/row_batch.h"
#include "model/schema.h"
#include "postgres/client/copy_rows.h"

namespace walferry::postgres {

struct CopyColumn {
  Type type;
  // Whether its values may come as RowBatch's numbers.
  bool as_numbers = false;
  ColumnId id = 0;
};

// Reads COPY's binary format, which spares the server its formatting, into cells that stand for
// the same text that it would have sent.
class BinaryRowReader {
 public:
  // How a value is sent, and what it becomes.
  enum class Wire : std::uint8_t {
    kText,
    kJsonb,
    kBool,
    kUuid,
    kInteger,
    kFloat,
    kNumeric,
    kDate,
    kTime,
    kTimestamp,
  };

  // Whether a reader can be made if the server's types are what `columns` says.
  [[nodiscard]] static bool suits(std::span<const CopyColumn> columns);
  // `functions` has the output and send function of each column's type, as in "int4out int4send".
  // None unless it knows them all, and they are those of `columns`.
  [[nodiscard]] static std::optional<BinaryRowReader> make(std::span<const CopyColumn> columns,
                                                           std::span<const std::string> functions);

  // Adds the rows that these messages hold.
  void add(CopyRows messages, Version version, RowBatch& rows);

 private:
  struct Field {
    Wire wire = Wire::kText;
    CopyColumn column;
  };

  void add_row(std::string_view message, Version version, RowBatch& rows);
  void add_value(const Field& field, std::string_view bytes, RowBatch& rows);
  void add_integer(const Field& field, std::int64_t value, RowBatch& rows);
  void add_numeric(const Field& field, std::string_view bytes, RowBatch& rows);

  std::vector<Field> fields_;
  std::string scratch_;
};

}  // namespace walferry::postgres
