#include <gtest/gtest.h>

#include "base/error.h"
#include "postgres/client/sql.h"
#include "postgres/table/copy.h"

namespace walferry::postgres {
namespace {

TEST(CopyLine, TellsNullFromEmptyAndFromItsOwnSpelling) {
  RowBatch rows(5);
  std::string scratch;
  add_copy_line("\\N\t\t\\\\N\ta\\tb\\n\\r\\b\\f\\v\\\\\tplain\n", {}, rows, scratch);

  EXPECT_EQ(rows.cell(0, 0), std::nullopt);
  EXPECT_EQ(rows.cell(0, 1), "");
  EXPECT_EQ(rows.cell(0, 2), "\\N");
  EXPECT_EQ(rows.cell(0, 3), "a\tb\n\r\b\f\v\\");
  EXPECT_EQ(rows.cell(0, 4), "plain");
}

TEST(CopyLine, RefusesTheWrongNumberOfColumns) {
  std::string scratch;
  for (const char* line : {"a\n", "a\tb\tc\n"}) {
    RowBatch rows(2);
    EXPECT_THROW(add_copy_line(line, {}, rows, scratch), Error) << line;
  }
}

TEST(Sql, NamesAndValuesStayText) {
  EXPECT_EQ(quote_name(TableName{"a\"b", "c.d"}), R"("a""b"."c.d")");
  EXPECT_EQ(quote_literal(R"(it's \)"), R"('it''s \')");
  ArrayText array;
  array.add("NULL");
  array.add(R"(",\})");
  EXPECT_EQ(array.text(), R"({"NULL","\",\\}"})");
}

}  // namespace
}  // namespace walferry::postgres
