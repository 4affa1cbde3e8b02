// Feeds arbitrary messages to the pgoutput reader, and arbitrary lines to the COPY reader. Either
// may refuse them; neither may crash, or hand on changes outside a transaction.

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <string>

#include "base/error.h"
#include "postgres/replication/pgoutput.h"
#include "postgres/table/copy.h"

namespace {

using walferry::Lsn;
namespace postgres = walferry::postgres;

class OrderCheck final : public postgres::ChangeSink {
 public:
  void begin(const postgres::Commit& /*commit*/) override {
    expect_open(false);
    open_ = true;
  }
  void relation(postgres::Relation /*relation*/) override { expect_open(true); }
  void row(Lsn /*lsn*/, const postgres::RowChange& change) override {
    expect_open(true);
    // Copying lets the sanitizer see every byte that the fields point to.
    for (const postgres::Field& field : change.before) copy_ = field.text;
    for (const postgres::Field& field : change.after) copy_ = field.text;
  }
  void truncate(Lsn /*lsn*/, const std::vector<postgres::Oid>& /*relations*/) override {
    expect_open(true);
  }
  void commit(Lsn /*end*/) override {
    expect_open(true);
    open_ = false;
  }
  void still_working() override {}

 private:
  void expect_open(bool open) const {
    if (open_ != open) std::abort();
  }

  bool open_ = false;
  std::string copy_;
};

void read_messages(FuzzedDataProvider& input) {
  OrderCheck sink;
  walferry::SpoolSpace space{std::size_t{1} << 30, "."};
  postgres::PgoutputReader reader(sink, space);
  for (Lsn lsn = 1; input.remaining_bytes() > 0; ++lsn) {
    reader.read(lsn, input.ConsumeRandomLengthString());
  }
}

void read_lines(FuzzedDataProvider& input) {
  walferry::RowBatch rows(input.ConsumeIntegralInRange<std::size_t>(1, 4));
  std::string scratch;
  while (input.remaining_bytes() > 0) {
    const std::string line = input.ConsumeBytesAsString(input.ConsumeIntegral<std::uint8_t>());
    postgres::add_copy_line(line, {}, rows, scratch);
    if (rows.cell(rows.rows() - 1, rows.width() - 1).value_or("").size() > line.size())
      std::abort();
  }
}

void read_binary_rows(FuzzedDataProvider& input) {
  using walferry::Kind;
  const auto [name, kind] = input.PickValueInArray<std::pair<const char*, Kind>>(
      {{"jsonb_out jsonb_send", Kind::kJson},
       {"uuid_out uuid_send", Kind::kUuid},
       {"int4out int4send", Kind::kInt32},
       {"float8out float8send", Kind::kFloat64},
       {"numeric_out numeric_send", Kind::kNumeric},
       {"date_out date_send", Kind::kDate},
       {"timestamp_out timestamp_send", Kind::kTimestamp}});
  const postgres::CopyColumn column{{.kind = kind, .scale = input.ConsumeIntegralInRange(0, 76)},
                                    true};
  const std::string functions = name;
  auto reader = postgres::BinaryRowReader::make({&column, 1}, {&functions, 1}).value();
  walferry::RowBatch rows(1);
  while (input.remaining_bytes() > 0) {
    const std::string first = input.ConsumeRandomLengthString();
    const std::string second = input.ConsumeRandomLengthString();
    reader.add(std::array<std::string_view, 2>{first, second}, {}, rows);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  try {
    input.PickValueInArray({read_lines, read_binary_rows, read_messages})(input);
  } catch (const walferry::Error&) {
    return 0;
  }
  return 0;
}
