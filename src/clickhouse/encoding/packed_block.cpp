#include "clickhouse/encoding/packed_block.h"

#include <algorithm>

#include "clickhouse/encoding/binary.h"
#include "clickhouse/encoding/native_block.h"
#include "clickhouse/names.h"

namespace walferry::clickhouse {

PackedBlock::PackedBlock(const TableSpec& spec, const PackedRows& packed) : rows_(packed.rows) {
  std::string& head = own_.emplace_back();
  put_block_size(head, spec, rows_);
  add(head);

  const std::size_t sections = spec.columns.size() * kSectionsPerColumn;
  for (std::size_t section = 0; section < sections; ++section) {
    for (std::size_t at = section; at < packed.section_ends.size(); at += sections) {
      const std::size_t start = at == 0 ? 0 : packed.section_ends[at - 1];
      add(packed.bytes.view().substr(start, packed.section_ends[at] - start));
    }
  }

  std::string value;
  if (spec.record_source) {
    put_string(value, *spec.record_source);
    add_constant_column(kRecordSource, "String", value);
  }
  value.clear();
  put_raw(value, packed.version.change);
  put_raw(value, packed.version.commit);
  add_constant_column(kVersion, "UInt128", value);
  add_constant_column(kIsDeleted, "UInt8", std::string(1, '\0'));
}

std::string_view PackedBlock::next() {
  return sent_ < pieces_.size() ? pieces_[sent_++] : std::string_view();
}

void PackedBlock::add_constant_column(std::string_view name, std::string_view type,
                                      std::string_view value) {
  constexpr std::size_t kRunRows = 1024;
  std::string& heading = own_.emplace_back();
  put_string(heading, name);
  put_string(heading, type);
  add(heading);
  std::string& run = own_.emplace_back();
  for (std::size_t row = 0; row < kRunRows; ++row) run += value;
  for (std::size_t row = 0; row < rows_; row += kRunRows) {
    add(std::string_view(run).substr(0, std::min(kRunRows, rows_ - row) * value.size()));
  }
}

void PackedBlock::add(std::string_view piece) {
  if (!piece.empty()) pieces_.push_back(piece);
}

}  // namespace walferry::clickhouse
