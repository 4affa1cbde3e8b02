#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "clickhouse/client/body.h"
#include "clickhouse/encoding/native_block.h"
#include "clickhouse/encoding/packed_block.h"

namespace walferry::clickhouse {

// An INSERT statement followed by rows in the Native format. Rows that are not packed are encoded
// as they are sent. A block has the columns of its own delivery; the server fills in the others and
// joins all blocks into one part.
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
  [[nodiscard]] bool begin_next_block();
  void begin_encoded_block(const Delivery& delivery);

  std::span<const Delivery> deliveries_;
  std::vector<std::vector<Alteration>> alterations_;

  // What comes after the present block.
  std::size_t delivery_ = 0;
  bool packed_sent_ = false;
  std::size_t row_ = 0;

  // The present block is the packed one, or else the encoder's and then the tail, which is
  // walferry's own columns.
  std::optional<PackedBlock> packed_;
  BlockEncoder encoder_;
  std::string tail_;
  bool tail_sent_ = false;
};

// The names of all the columns that a NativeBody sends for these deliveries.
[[nodiscard]] std::vector<std::string> inserted_columns(std::span<const Delivery> deliveries);

}  // namespace walferry::clickhouse
