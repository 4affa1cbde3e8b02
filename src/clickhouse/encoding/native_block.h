#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/encoding/cell_encoder.h"
#include "clickhouse/encoding/target.h"
#include "model/values.h"

namespace walferry::clickhouse {

// Of a column in PackedRows: where its arrays end, its null map, and its values. The first of them
// all starts with the column's heading.
constexpr std::size_t kSectionsPerColumn = 3;

void put_block_size(std::string& out, const TableSpec& spec, std::size_t rows);

// Encodes the start of a block in the Native format: its size and the source's columns. Large
// values are read from where they lie, so it needs a few megabytes, and room for the largest array.
class BlockEncoder {
 public:
  // Takes rows from `begin` on, and gives the first that it has left. Adds to `alterations`. Throws
  // a final kRejected for a key that cannot be stored exactly.
  [[nodiscard]] std::size_t encode(const TableTarget& target, const RowBatch& rows,
                                   std::size_t begin, std::vector<Alteration>& alterations);
  // The next piece of what was encoded; empty at the end. It lasts until the next call.
  [[nodiscard]] std::string_view next();
  // Adds all the rows to `packed`. Throws as `encode` does.
  void pack(const TableTarget& target, const RowBatch& rows, PackedRows& packed);

 private:
  // Where a column's second and third section start in the buffer.
  struct Sections {
    std::size_t null_map = 0;
    std::size_t values = 0;
  };

  // A large value that belongs at `offset` in the buffer.
  struct Splice {
    std::size_t offset = 0;
    std::string_view text;
    bool hex = false;
  };

  [[nodiscard]] std::size_t block_end() const;
  void clear();
  void put_heading(std::size_t column);
  // `elements` counts those of the column's arrays in the block.
  Sections put_column(std::size_t column, std::uint64_t& elements);
  [[nodiscard]] Sections put_scalars(std::size_t column);
  [[nodiscard]] Sections put_arrays(std::size_t column, std::uint64_t& elements);
  [[nodiscard]] std::size_t put_short_texts(std::size_t column, std::size_t row);
  [[nodiscard]] Encoded put_text(const Codec& codec, Cell cell);
  void note(Loss loss, std::size_t row, std::size_t column);
  [[nodiscard]] std::string_view next_of_splice();

  const TableTarget* target_ = nullptr;
  const RowBatch* rows_ = nullptr;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::vector<Alteration>* alterations_ = nullptr;

  std::string buffer_;
  std::vector<Splice> splices_;
  std::size_t sent_ = 0;
  std::size_t splices_sent_ = 0;

  values::ArraySplitter splitter_;
  std::string scratch_;
  ByteBuffer short_texts_;
};

}  // namespace walferry::clickhouse
