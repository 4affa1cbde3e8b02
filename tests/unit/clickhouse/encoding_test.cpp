#include <fmt/core.h>

#include <bit>
#include <random>

#include "clickhouse/encoding/binary.h"
#include "clickhouse/encoding/digest.h"
#include "clickhouse/encoding/native.h"
#include "clickhouse/table_reader.h"
#include "model/values.h"
#include "specs.h"

namespace walferry::clickhouse {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

RowBatch batch_of(const std::vector<std::vector<Cell>>& rows, bool deleted = false) {
  RowBatch batch(rows.front().size());
  for (const auto& row : rows) {
    batch.add_row({.commit = 2, .change = 1}, deleted);
    for (const Cell cell : row) batch.add(cell);
  }
  return batch;
}

struct Sent {
  std::string bytes;
  std::size_t largest_copy = 0;  // Of the pieces that do not lie in the batch.
  std::vector<Alteration> alterations;
};

Sent send(const TableSpec& spec, const RowBatch& rows, const PackedRows* packed = nullptr) {
  const TableTarget target = target_for(spec);
  const Delivery delivery{.target = &target, .rows = &rows, .packed = packed};
  std::vector<std::vector<Alteration>> alterations;
  const auto body = native_body("", {&delivery, 1}, alterations);
  Sent sent;
  for (std::string_view piece = body->next(); !piece.empty(); piece = body->next()) {
    sent.bytes += piece;
    if (piece.data() != rows.cell(0, rows.width() - 1).value_or("").data()) {
      sent.largest_copy = std::max(sent.largest_copy, piece.size());
    }
  }
  sent.alterations = alterations.front();
  return sent;
}

struct Conversion {
  Kind kind;
  std::string_view type;
  std::string_view text;
  std::string_view stored;
  Loss loss = Loss::kNone;
  Features features = {};
};

TEST(Codec, StoresTheNearestValueAndSaysSo) {
  constexpr Features kOld{.wide_timestamps = false};
  const std::vector<Conversion> conversions = {
      {Kind::kInt64, "Int64", "-9223372036854775808", "-9223372036854775808"},
      {Kind::kInt32, "Int8", "-129", "-128", Loss::kOutOfRange},
      {Kind::kInt32, "UInt16", "-1", "0", Loss::kOutOfRange},
      {Kind::kUInt32, "UInt32", "4294967295", "4294967295"},
      {Kind::kUInt64, "UInt64", "18446744073709551615", "18446744073709551615"},
      {Kind::kNumeric, "Int32", "2.5", "3", Loss::kRounded},
      {Kind::kNumeric, "Int16", "Infinity", "32767", Loss::kInfinite},
      {Kind::kNumeric, "Decimal(9, 2)", "NaN", "0.00", Loss::kNaN},
      {Kind::kNumeric, "Decimal(20, 2)", "-1.5", "-1.50"},
      {Kind::kInt32, "Decimal(20, 2)", "7", "7"},
      {Kind::kNumeric, "Float64", "0.100", "0.1"},
      {Kind::kInt64, "Float64", "9007199254740993", "9007199254740992", Loss::kRounded},
      {Kind::kFloat32, "Float64", "0.1", "0.10000000149011612"},
      {Kind::kText, "UUID", "x", "00000000-0000-0000-0000-000000000000", Loss::kUnreadable},
      {Kind::kDate, "Date32", "0044-03-15 BC", "1900-01-01", Loss::kOutOfRange},
      {Kind::kDate, "Date32", "infinity", "2299-12-31", Loss::kInfinite},
      {Kind::kDate, "Date", "2149-06-06", "2149-06-06"},
      {Kind::kDate, "DateTime64(0)", "5874897-12-31", "9999-12-31 23:59:59", Loss::kOutOfRange},
      {Kind::kTime, "Time64(6)", "24:00:00", "24:00:00"},
      {Kind::kTimestamp, "DateTime64(6)", "-infinity", "0001-01-01 00:00:00", Loss::kInfinite},
      {Kind::kTimestamp, "DateTime64(6)", "9999-12-31 00:00:00", "9999-12-31 00:00:00"},
      {Kind::kTimestamp, "DateTime64(6)", "9999-12-31 00:00:00", "2299-12-31 23:59:59.999999",
       Loss::kOutOfRange, kOld},
      {Kind::kTimestamp, "DateTime64(9)", "2270-01-01 00:00:00", "2261-12-31 23:59:59.999999",
       Loss::kOutOfRange},
      {Kind::kTimestamp, "DateTime64(0)", "1969-12-31 23:59:59.5", "1969-12-31 23:59:59",
       Loss::kRounded},
  };
  for (const Conversion& conversion : conversions) {
    SCOPED_TRACE(std::string(conversion.text) + " as " + std::string(conversion.type));
    const Codec codec({conversion.kind}, parse_type(conversion.type).value(), conversion.features);
    std::string bytes;
    EXPECT_EQ(codec.encode(conversion.text, bytes), conversion.loss);
    EXPECT_EQ(codec.decode(bytes), conversion.stored);
  }
}

TEST(Native, WritesColumnAfterColumn) {
  TableSpec spec = spec_with(
      {{.name = "s", .type = {Kind::kText}}, {.name = "a", .type = {Kind::kInt16, true}}});
  spec.native_arrays = true;
  const std::string version = "\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0"s;
  EXPECT_EQ(send(spec, batch_of({{"1", "hi", "{7,NULL}"}, {"-2", std::nullopt, "{}"}})).bytes,
            "\n\5\2"s + "\2id\5Int32\1\0\0\0\xFE\xFF\xFF\xFF"s +
                "\1s\20Nullable(String)\0\1\2hi\0"s +
                "\1a\26Array(Nullable(Int16))\2\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\0\1\7\0\0\0"s +
                "\10_version\7UInt128"s + version + version + "\13_is_deleted\5UInt8\0\0"s);
}

TEST(Native, NeverCopiesALargeValueWhole) {
  const std::string value(std::size_t{8} << 20, 'x');
  std::string stored;
  put_string(stored, value);
  for (const Kind kind : {Kind::kText, Kind::kBytes}) {
    const std::string text = kind == Kind::kText ? value : values::format_bytes(value);
    const Sent sent = send(spec_with({{.name = "v", .type = {kind}}}), batch_of({{"1", text}}));
    EXPECT_TRUE(sent.bytes.find(stored + "\10_version") != std::string::npos);
    EXPECT_LE(sent.largest_copy, value.size() / 100);
  }
}

TEST(Native, KeepsBlocksSmallWhereLongRowsComeTogether) {
  const std::string value(60'000, 'x');
  std::vector<std::vector<Cell>> rows(50'000, {"1", ""});
  std::fill_n(rows.begin(), 200, std::vector<Cell>{"1", value});
  const Sent sent = send(spec_with({{.name = "v", .type = {Kind::kText}}}), batch_of(rows));
  EXPECT_LE(sent.largest_copy, std::size_t{2} << 20);
}

TEST(Native, CountsAlteredValuesAcrossBlocks) {
  const TableSpec spec = spec_with({{.name = "p", .type = {Kind::kNumeric, false, 9, 2}}});
  const Sent sent = send(spec, batch_of(std::vector<std::vector<Cell>>(20'000, {"7", "NaN"})));
  EXPECT_THAT(sent.alterations, ElementsAre(FieldsAre("p", "NaN stored as NULL", 20'000,
                                                      std::vector<std::string>(5, "(id)=(7)"))));
}

TEST(Native, PackedRowsAreSentAsOneBlock) {
  TableSpec spec = spec_with({{.name = "p", .type = {Kind::kNumeric, false, 9, 2}},
                              {.name = "v", .type = {Kind::kBytes}},
                              {.name = "a", .type = {Kind::kText, true}}});
  spec.record_source = "eu";
  const std::string large = values::format_bytes(std::string(100'000, 'x'));
  std::vector<std::vector<Cell>> cells(1'500, {"7", "NaN", "\\x00", "{a,NULL}"});
  cells[900] = {"8", "1.50", large, "{}"};
  RowBatch all = batch_of(cells);
  PackedRows packed;
  target_for(spec).pack(all, packed);
  for (const RowBatch& more : {batch_of({{"9", "NaN", std::nullopt, "{bc}"}}), RowBatch(4),
                               batch_of({{"10", "2.00", large, "{d,e,f}"}})}) {
    target_for(spec).pack(more, packed);
    all.append(more);
  }

  const RowBatch unpacked = batch_of({{"11", "NaN", "\\x01", "{g}"}});
  const Sent sent = send(spec, unpacked, &packed);
  EXPECT_TRUE(sent.bytes == send(spec, all).bytes + send(spec, unpacked).bytes.substr(1));
  EXPECT_THAT(sent.alterations, ElementsAre(FieldsAre("p", "NaN stored as NULL", 1'501,
                                                      std::vector<std::string>(5, "(id)=(7)"))));
}

TEST(Native, CountsNothingForADeleteMarkersEmptyColumns) {
  const TableSpec spec = spec_with({{.name = "n", .type = {Kind::kInt32}, .nullable = false}});
  EXPECT_TRUE(send(spec, batch_of({{"1", std::nullopt}}, true)).alterations.empty());
  EXPECT_EQ(send(spec, batch_of({{"1", std::nullopt}})).alterations.size(), 1);
}

TEST(Native, RejectsAKeyThatDoesNotFit) {
  for (const bool deleted : {false, true}) {
    const auto write = [&] {
      return send(spec_with({}, Kind::kDate), batch_of({{"3000-01-01"}}, deleted));
    };
    EXPECT_THAT(refusal_of(write, Fault::kRejected),
                AllOf(HasSubstr("(id)=(3000-01-01)"), HasSubstr("column_types")));
    EXPECT_THAT(write, testing::Throws<Error>(testing::Property(&Error::is_final, true)));
  }
}

TEST(Native, ANumberIsStoredAsItsTextIs) {
  const std::vector<Type> sources = {
      {Kind::kInt16},     {Kind::kInt64},       {Kind::kNumeric, false, 9, 2},
      {Kind::kDate},      {Kind::kTimestampTz}, {Kind::kNumeric, false, 40, 4},
      {Kind::kTimestamp}, {Kind::kFloat64},     {Kind::kTime}};
  const std::vector<std::string> overrides = {
      "",     "String",       "Int8", "UInt32", "UInt64", "Decimal(4, 2)", "Decimal(30, 2)",
      "Date", "DateTime64(3)"};
  std::mt19937_64 random(7);
  for (const Type& source : sources) {
    for (const std::string& name : overrides) {
      if (!name.empty() && !convertible(source, parse_type(name).value())) continue;
      const TableSpec spec = spec_with({{.name = "v", .type = source, .type_override = name}});
      RowBatch numbers(2);
      RowBatch texts(2);
      for (int row = 0; row < 500; ++row) {
        const int bits = source.kind == Kind::kDate ? 22 : 63;
        std::int64_t number = static_cast<std::int64_t>(random()) >> (63 - (row % bits));
        if (source.kind == Kind::kTime) number = std::abs(number % values::kMicrosPerDay);
        if (source.kind == Kind::kFloat64) number = std::bit_cast<std::int64_t>(0.1 * row);
        std::string text;
        values::append_number(source, number, text);
        numbers.add_row({}, false);
        texts.add_row({}, false);
        numbers.add_number(row);
        texts.add(std::to_string(row));
        row % 9 == 0 ? numbers.add(std::nullopt) : numbers.add_number(number);
        texts.add(row % 9 == 0 ? Cell() : Cell(text));
      }
      SCOPED_TRACE(fmt::format("kind {} as {}", static_cast<int>(source.kind), name));
      const Sent from_numbers = send(spec, numbers);
      const Sent from_texts = send(spec, texts);
      EXPECT_EQ(from_numbers.bytes, from_texts.bytes);
      EXPECT_TRUE(std::ranges::equal(from_numbers.alterations, from_texts.alterations, {},
                                     &Alteration::keys, &Alteration::keys));
      EXPECT_TRUE(std::ranges::equal(digest_rows(target_for(spec), numbers),
                                     digest_rows(target_for(spec), texts), {}, &RowDigest::row,
                                     &RowDigest::row));
    }
  }
}

TEST(Digest, MatchesAScanHoweverItIsCut) {
  const TableTarget target = target_for(spec_with({{.name = "s", .type = {Kind::kText}}}));
  const std::vector<RowDigest> digests =
      digest_rows(target, batch_of({{"1", ""}, {"1", std::nullopt}, {"-2", "hi"}}));
  EXPECT_EQ(digests[0].key, digests[1].key);
  EXPECT_NE(digests[0].row, digests[1].row);

  std::vector<std::string> named;
  const RowVisitor visit = [&](std::span<const RowDigest> found, const KeyList& keys) {
    for (std::size_t row = 0; row < found.size(); ++row) {
      EXPECT_THAT(found[row], FieldsAre(digests.at(1 + row).key, digests.at(1 + row).row));
      named.push_back(key_texts(target, keys.at(row)).at(0));
    }
  };
  const auto scans_whole = [&](const std::string& answer) {
    return digest_blocks(target, visit, [&](const Sink& sink) {
      for (const char& byte : answer) sink({&byte, 1});
    });
  };
  const std::string block = "\2\2\2id\5Int32\1\0\0\0\xFE\xFF\xFF\xFF\1s\1T\1\0\0\2hi"s;
  EXPECT_TRUE(scans_whole(block + block));
  EXPECT_THAT(named, ElementsAre("1", "-2", "1", "-2"));
  EXPECT_FALSE(scans_whole(block + "\1"));
}

}  // namespace
}  // namespace walferry::clickhouse
