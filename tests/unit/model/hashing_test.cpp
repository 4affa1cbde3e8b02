#include "model/hashing.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace walferry {
namespace {

TEST(HashSecret, GivesTheHashesOfRfc4231) {
  const HashSecret short_key("Jefe");
  const HashSecret long_key(std::string(131, '\xaa'));
  // In turn, as all secrets share a thread's context.
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(short_key.hash("what do ya want for nothing?"),
              "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    EXPECT_EQ(long_key.hash("Test Using Larger Than Block-Size Key - Hash Key First"),
              "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
  }
}

TEST(HashedColumns, RefusesASpecWithTheHashesOfAnotherSecret) {
  const HashSecret secret("one");
  const TableSpec spec{.columns = {{.id = 1}, as_hashed({.id = 2}, secret)}};
  EXPECT_EQ(HashedColumns::of(spec, secret).ids, std::set<ColumnId>{2});
  EXPECT_THROW(static_cast<void>(HashedColumns::of(spec, HashSecret("two"))), Error);
  EXPECT_THROW(static_cast<void>(HashedColumns::of(spec, {})), Error);
}

}  // namespace
}  // namespace walferry
