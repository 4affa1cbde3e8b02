#include "postgres/replication/pgoutput.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include <algorithm>
#include <string>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();
#endif

namespace walferry::postgres {
namespace {

std::size_t allocated_bytes() {
#ifdef __SANITIZE_ADDRESS__
  return __sanitizer_get_current_allocated_bytes();
#else
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
#endif
}

using Events = std::vector<std::string>;

class Message {
 public:
  explicit Message(char type) : bytes_(1, type) {}

  template <typename Number>
  Message& number(Number value) {
    append_number(bytes_, value);
    return *this;
  }
  Message& raw(const std::string& text) {
    bytes_ += text;
    return *this;
  }
  Message& string(const std::string& text) { return raw(text + '\0'); }
  Message& value(const std::string& text) {
    return raw("t").number(static_cast<std::uint32_t>(text.size())).raw(text);
  }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

std::string tuple_text(const std::vector<Field>& fields) {
  std::string text;
  for (const Field& field : fields) {
    if (field.state == Field::State::kText) text += fmt::format("'{}'", field.text);
    if (field.state == Field::State::kNull) text += "-";
    if (field.state == Field::State::kUnchanged) text += "?";
  }
  return text;
}

class PgoutputTest : public testing::Test, public ChangeSink {
 public:
  void begin(const Commit& commit) override {
    events.push_back(fmt::format("begin {} at {}", commit.xid, commit.lsn));
  }
  void relation(Relation relation) override {
    const Relation::Attribute& first = relation.attributes.at(0);
    events.push_back(fmt::format("{} has {} {} {} {}", relation.name.text(), first.name, first.type,
                                 first.modifier, first.identity));
  }
  void row(Lsn lsn, const RowChange& change) override {
    events.push_back(
        fmt::format("{}: {} > {}", lsn, tuple_text(change.before), tuple_text(change.after)));
  }
  void truncate(Lsn lsn, const std::vector<Oid>& relations) override {
    events.push_back(fmt::format("{}: truncate {} tables", lsn, relations.size()));
  }
  void commit(Lsn end) override { events.push_back(fmt::format("end {}", end)); }
  void still_working() override {}

  void read(const Message& message, Lsn lsn = 0) { reader.read(lsn, message.bytes()); }
  void begin_plain() { read(Message('B').number<Lsn>(90).number<Lsn>(0).number<Xid>(7)); }
  void stream_insert(Xid xid, Xid subtransaction, bool first, Lsn lsn, const std::string& text) {
    read(Message('S').number(xid).number<std::uint8_t>(first ? 1 : 0));
    read(Message('I')
             .number(subtransaction)
             .number<Oid>(1)
             .raw("N")
             .number<std::uint16_t>(1)
             .value(text),
         lsn);
    read(Message('E'));
  }
  void stream_commit(Xid xid, Lsn lsn) {
    read(Message('c').number(xid).number<std::uint8_t>(0).number(lsn).number(lsn + 1).number<Lsn>(
        0));
  }

  Events events;
  SpoolSpace space{0, testing::TempDir()};
  std::vector<Xid> asked;
  std::vector<Xid> rolled_back_unannounced;
  PgoutputReader reader{*this, space, [this](std::span<const Xid> xids) {
                          asked.assign(xids.begin(), xids.end());
                          return rolled_back_unannounced;
                        }};
};

TEST_F(PgoutputTest, ReadsEveryKindOfChange) {
  constexpr std::uint16_t kTwo = 2;
  begin_plain();
  read(Message('R')
           .number<Oid>(1)
           .string("app")
           .string("t")
           .raw("d")
           .number<std::uint16_t>(1)
           .number<std::uint8_t>(1)
           .string("id")
           .number<Oid>(23)
           .number(0xFFFFFFFFU));
  read(Message('I').number<Oid>(1).raw("N").number(kTwo).value("").raw("n"), 10);
  read(Message('U')
           .number<Oid>(1)
           .raw("K")
           .number(kTwo)
           .value("1")
           .raw("nN")
           .number(kTwo)
           .value("2")
           .raw("u"),
       20);
  read(Message('U').number<Oid>(1).raw("N").number(kTwo).value("2").value("x"), 30);
  read(Message('D').number<Oid>(1).raw("O").number(kTwo).value("2").value("x"), 40);
  read(Message('T').number(2U).number<std::uint8_t>(0).number<Oid>(1).number<Oid>(2), 50);
  read(Message('C').number<std::uint8_t>(0).number<Lsn>(90).number<Lsn>(99).number<Lsn>(0));

  EXPECT_EQ(events,
            (Events{"begin 7 at 90", "app.t has id 23 -1 true", "10:  > ''-", "20: '1'- > '2'?",
                    "30:  > '2''x'", "40: '2''x' > ", "50: truncate 2 tables", "end 99"}));
}

TEST_F(PgoutputTest, AsksWhichSavepointsWereRolledBack) {
  rolled_back_unannounced = {7};
  stream_insert(5, 5, true, 10, "a");
  stream_insert(5, 6, false, 20, "b");
  stream_insert(5, 7, false, 30, "c");
  stream_insert(5, 7, false, 40, "d");
  stream_commit(5, 50);
  EXPECT_EQ(asked, (std::vector<Xid>{6, 7}));
  EXPECT_EQ(events, (Events{"begin 5 at 50", "10:  > 'a'", "20:  > 'b'", "end 51"}));
}

TEST_F(PgoutputTest, StreamedTransactionsArriveWholeInCommitOrder) {
  stream_insert(5, 5, true, 10, "a");
  stream_insert(6, 6, true, 20, "b");
  stream_insert(5, 5, false, 30, "c");
  EXPECT_TRUE(events.empty());
  stream_commit(6, 40);
  stream_commit(5, 50);

  EXPECT_EQ(events, (Events{"begin 6 at 40", "20:  > 'b'", "end 41", "begin 5 at 50", "10:  > 'a'",
                            "30:  > 'c'", "end 51"}));
}

TEST_F(PgoutputTest, WhatIsRolledBackNeverArrives) {
  stream_insert(5, 5, true, 10, "kept");
  stream_insert(5, 8, false, 20, "savepoint");
  stream_insert(6, 6, true, 30, "whole");
  read(Message('A').number<Xid>(5).number<Xid>(8));
  read(Message('A').number<Xid>(6).number<Xid>(6));
  stream_commit(5, 40);

  EXPECT_EQ(events, (Events{"begin 5 at 40", "10:  > 'kept'", "end 41"}));
  EXPECT_FALSE(reader.has_spooled_transactions());
  EXPECT_EQ(space.memory_used, 0U);
}

// Of every three savepoints one is kept, one is rolled back, and one is rolled back unannounced.
class ManySavepointsTest : public PgoutputTest {
 public:
  static constexpr Xid kSavepoints = 300'000;
  // Other transactions take numbers in between, and the numbers wrap around.
  static constexpr Xid kTransaction = 0xFFF0'0000;
  static constexpr Xid kStep = 100;

  void row(Lsn lsn, const RowChange& /*change*/) override { (lsn % 3 == 0 ? kept : wrong) += 1; }
  void still_working() override { most_allocated = std::max(most_allocated, allocated_bytes()); }

  std::size_t kept = 0;
  std::size_t wrong = 0;
  std::size_t most_allocated = 0;
};

TEST_F(ManySavepointsTest, TakeNoMemoryOfTheirOwn) {
  PgoutputReader many(*this, space, [](std::span<const Xid> xids) {
    std::vector<Xid> found(xids.begin(), xids.end());
    std::erase_if(found, [](Xid xid) { return (xid - kTransaction) / kStep % 3 != 2; });
    return found;
  });
  const std::size_t before = allocated_bytes();
  for (Xid at = 1; at <= kSavepoints; ++at) {
    const Xid xid = kTransaction + (at * kStep);
    many.read(0, Message('S').number(kTransaction).number<std::uint8_t>(at == 1 ? 1 : 0).bytes());
    many.read(at,
              Message('I').number(xid).number<Oid>(1).raw("N").number<std::uint16_t>(0).bytes());
    many.read(0, "E");
    if (at % 3 == 1) many.read(0, Message('A').number(kTransaction).number(xid).bytes());
  }
  many.read(0, Message('c').number(kTransaction).raw(std::string(25, '\0')).bytes());

  EXPECT_EQ(kept, kSavepoints / 3);
  EXPECT_EQ(wrong, 0U);
  EXPECT_LT(most_allocated - before, std::size_t{1} << 20);
}

TEST_F(PgoutputTest, RefusesEveryCutShortRow) {
  begin_plain();
  const std::string whole = Message('U')
                                .number<Oid>(1)
                                .raw("K")
                                .number<std::uint16_t>(1)
                                .value("1")
                                .raw("N")
                                .number<std::uint16_t>(1)
                                .value("22")
                                .bytes();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THROW(reader.read(0, whole.substr(0, size)), Error) << size;
  }
  EXPECT_EQ(events.size(), 1U);
}

TEST_F(PgoutputTest, RefusesMessagesOutOfOrder) {
  EXPECT_THROW(read(Message('I').number<Oid>(1).raw("N").number<std::uint16_t>(0)), Error);
  EXPECT_THROW(stream_commit(5, 40), Error);
  EXPECT_THROW(stream_insert(5, 5, false, 10, "the start is missing"), Error);
}

}  // namespace
}  // namespace walferry::postgres
