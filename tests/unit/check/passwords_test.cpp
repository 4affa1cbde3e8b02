#include <gtest/gtest.h>

#include "check/starter.h"

namespace walferry::check {
namespace {

std::string hide(std::string_view url) {
  std::set<std::string> variables;
  return without_passwords(url, "X", variables);
}

TEST(Passwords, LeaveUrls) {
  EXPECT_EQ(hide("postgres://me:s%40:t@a:1,b:2/db"), "postgres://me:${X_PASSWORD}@a:1,b:2/db");
  EXPECT_EQ(hide("postgres://me:a?b=c@host/db"), "postgres://me:${X_PASSWORD}@host/db");
  EXPECT_EQ(hide("postgres:///db?user=me&pass%77ord=s&sslpassword=t"),
            "postgres:///db?user=me&pass%77ord=${X_PASSWORD}&sslpassword=${X_SSLPASSWORD}");
  EXPECT_EQ(hide("https://me:half${HALF}@ch:8443"), "https://me:${X_PASSWORD}@ch:8443");
}

TEST(Passwords, LeaveKeywordStrings) {
  EXPECT_EQ(hide(R"(host=db password = 'a \' b=c' user=me)"),
            "host=db password = ${X_PASSWORD} user=me");
  EXPECT_EQ(hide(R"(${REST} password=a\ b://c)"), "${REST} password=${X_PASSWORD}");
}

TEST(Passwords, NothingElseChanges) {
  for (const char* url : {"postgres://me@db:5432/shop?sslmode=require", "postgres://me:${P}@db",
                          "${DATABASE_URL}", "dbname='password=x' ", "bigquery://project"}) {
    EXPECT_EQ(hide(url), url);
  }
}

}  // namespace
}  // namespace walferry::check
