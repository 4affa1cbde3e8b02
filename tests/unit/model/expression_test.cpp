#include "model/expression.h"

#include <gtest/gtest.h>

namespace walferry {
namespace {

TEST(NamesIn, SkipsFunctionsAndLiterals) {
  EXPECT_EQ(names_in(R"(concat (toYYYYMM(at), 'it''s n', "a ""b", `c\`d`))"),
            (std::vector<std::string>{"at", "a \"b", "c`d"}));
}

}  // namespace
}  // namespace walferry
