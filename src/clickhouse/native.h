#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/body.h"
#include "clickhouse/cell_encoder.h"
#include "clickhouse/target.h"
#include "model/values.h"

namespace walferry::clickhouse {

// An INSERT statement followed by rows in the Native format. Blocks are encoded as they are sent,
// and large values are sent from where they lie, so a write needs a few megabytes (and room for its
// largest native array). A block has the columns of its own delivery; the server fills in the
// others and joins all blocks into one part.
class NativeBody final : public Body {
 public:
  NativeBody(std::string statement, std::span<const Delivery> deliveries);

  // Throws kRejected for a key that cannot be stored exactly.
  [[nodiscard]] std::string_view next() override;

  // For each delivery, once the whole body has been read.
  [[nodiscard]] const std::vector<std::vector<Alteration>>& alterations() const {
    return alterations_;
  }

 private:
  // A large value that belongs at `offset` in the buffer.
  struct Splice {
    std::size_t offset = 0;
    std::string_view text;
    bool hex = false;
  };

  [[nodiscard]] bool encode_next_block();
  [[nodiscard]] std::size_t block_end() const;
  void put_scalars(std::size_t column);
  void put_arrays(std::size_t column);
  [[nodiscard]] std::size_t put_short_texts(std::size_t column, std::size_t row);
  [[nodiscard]] Encoded put_text(const Codec& codec, Cell cell);
  void put_bookkeeping();
  void put_heading(std::string_view name, std::string_view type);
  void note(Loss loss, std::size_t row, std::size_t column);
  [[nodiscard]] std::string_view next_of_splice();

  std::span<const Delivery> deliveries_;
  std::vector<std::vector<Alteration>> alterations_;

  // The block: rows [begin_, end_) of one delivery.
  std::size_t delivery_ = 0;
  const TableTarget* target_ = nullptr;
  const RowBatch* rows_ = nullptr;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;

  std::string buffer_;
  std::vector<Splice> splices_;
  std::size_t sent_ = 0;
  std::size_t splices_sent_ = 0;

  values::ArraySplitter splitter_;
  std::string scratch_;
  ByteBuffer short_texts_;
};

// The names of all the columns that a NativeBody sends for these deliveries.
[[nodiscard]] std::vector<std::string> inserted_columns(std::span<const Delivery> deliveries);

}  // namespace walferry::clickhouse
