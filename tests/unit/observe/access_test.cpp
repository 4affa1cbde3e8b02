#include "observe/access.h"

#include <gtest/gtest.h>

namespace walferry::observe {
namespace {

int status_for(const AccessRules& rules, const Caller& caller) {
  return rules.check(caller).value_or(Refusal{200}).status;
}

Caller change() {
  return {.changes_state = true, .host = "localhost:9470", .content_type = "application/json"};
}

TEST(Access, LoopbackAnswersOnlyToItsOwnNames) {
  for (const char* host : {"localhost:9470", "127.0.0.1", "[::1]:9470", "LOCALHOST"}) {
    EXPECT_EQ(status_for({}, {.host = host}), 200) << host;
  }
  for (const char* host : {"example.com", "127.0.0.1.example.com", "localhost.example.com:9470",
                           "localhost:1@example.com"}) {
    EXPECT_EQ(status_for({}, {.host = host}), 403) << host;
  }
}

TEST(Access, OtherPagesChangeNothing) {
  Caller caller = change();
  EXPECT_EQ(status_for({}, caller), 200);
  caller.origin = "http://localhost:9470";
  EXPECT_EQ(status_for({}, caller), 200);
  for (const char* origin : {"http://localhost:3000", "https://example.com", "null"}) {
    caller.origin = origin;
    EXPECT_EQ(status_for({}, caller), 403) << origin;
  }
  caller = change();
  caller.fetch_site = "same-site";
  EXPECT_EQ(status_for({}, caller), 403);
  caller = change();
  caller.content_type = "text/plain; application/json";
  EXPECT_EQ(status_for({}, caller), 415);
}

TEST(Access, OffLoopbackOnlyOpenPathsAreReadWithoutAToken) {
  Caller caller{.host = "walferry.svc:9470"};
  EXPECT_EQ(status_for({false, ""}, caller), 403);
  EXPECT_EQ(status_for({false, "secret"}, caller), 401);
  caller.wants_open_path = true;
  EXPECT_EQ(status_for({false, ""}, caller), 200);
  EXPECT_EQ(status_for({false, "secret"}, caller), 200);
  EXPECT_EQ(status_for({false, "secret"}, {.authorization = "Bearer secret"}), 200);
  EXPECT_EQ(status_for({true, "secret"}, {.host = "localhost"}), 200);
}

TEST(Access, OffLoopbackChangesNeedAToken) {
  Caller caller = change();
  caller.authorization = "Bearer ";
  EXPECT_EQ(status_for({.on_loopback = false}, caller), 403);
  for (const bool on_loopback : {false, true}) {
    for (const char* wrong : {"", "Bearer ", "Bearer secre", "Bearer secrets", "secret"}) {
      caller.authorization = wrong;
      EXPECT_EQ(status_for({on_loopback, "secret"}, caller), 401) << wrong;
    }
    caller.authorization = "Bearer secret";
    EXPECT_EQ(status_for({on_loopback, "secret"}, caller), 200);
  }
}

}  // namespace
}  // namespace walferry::observe
