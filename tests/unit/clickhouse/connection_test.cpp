#include "clickhouse/client/errors.h"
#include "clickhouse/client/settings.h"
#include "specs.h"

namespace walferry::clickhouse {
namespace {

TEST(Errors, SayWhoHasToAct) {
  const std::vector<std::pair<Refusal, Fault>> answers = {
      {{500, 252, "Code: 252. DB::Exception: Too many parts"}, Fault::kTransient},
      {{500, 241, "Code: 241. DB::Exception: Memory limit"}, Fault::kTransient},
      {{500, 0, "Code: 243. DB::Exception: Cannot reserve"}, Fault::kTransient},
      {{502, 0, "<html>Bad gateway</html>"}, Fault::kTransient},
      {{500, 469, "Code: 469. DB::Exception: Constraint, with v = 'Code: 252'"}, Fault::kRejected},
      {{404, 60, "Code: 60. DB::Exception: No such table"}, Fault::kRejected},
      {{500, 279, "Code: 279. DB::Exception: Log: \n\nConnection refused"}, Fault::kTransient},
      {{500, 279, "Code: 279. DB::Exception: Log: \n\nThere is no table t"}, Fault::kRejected},
      {{403, 497, "Code: 497. DB::Exception: Not enough privileges"}, Fault::kRejected},
      {{403, 516, "Code: 516. DB::Exception: Authentication failed"}, Fault::kConfig},
      {{500, 164, "Code: 164. DB::Exception: Replica is not active right now"}, Fault::kTransient},
      {{500, 164, "Code: 164. DB::Exception: Cannot execute query in readonly"}, Fault::kConfig},
      {{500, 225, "Code: 225. DB::Exception: Can't create it without ZooKeeper"}, Fault::kConfig},
      {{401, 0, ""}, Fault::kConfig},
      {{400, 0, "Port 9000 is for clickhouse-client program"}, Fault::kConfig},
      {{301, 0, ""}, Fault::kConfig},
      {{200, 0, "Welcome"}, Fault::kConfig},
  };
  for (const auto& [refusal, fault] : answers) {
    EXPECT_EQ(classify(refusal, "http://h:1").fault(), fault) << refusal.body;
  }
}

TEST(Errors, PassUnlessTheyAreKnownToLast) {
  for (const int code : {529, 392, 57, 492, 107, 571, 254, 500, 667, 722, 733, 4321}) {
    EXPECT_EQ(classify({500, code, ""}, "http://h:1").fault(), Fault::kTransient) << code;
  }
}

TEST(Profiles, BendOnlyTheSettingsThatNoRowDependsOn) {
  Profile profile;
  profile.add("max_query_size", {.value = "262144", .max = "500000"});
  profile.add("max_partitions_per_insert_block", {.value = "100", .min = "1"});
  profile.add("alter_sync", {.value = "2", .fixed = true});
  profile.add("insert_deduplicate", {.value = "1", .fixed = true});
  EXPECT_EQ(profile.to_send("max_query_size", "67108864"), "500000");
  EXPECT_EQ(profile.to_send("max_partitions_per_insert_block", "0"), std::nullopt);
  EXPECT_EQ(profile.to_send("alter_sync", "1"), std::nullopt);
  EXPECT_EQ(profile.to_send("unknown", "1"), std::nullopt);
  EXPECT_EQ(profile.to_send("insert_deduplicate", "0"), "0");
  EXPECT_EQ(profile.forbidden(Scope::kEverywhere),
            std::vector<std::string>{"insert_deduplicate = 0"});
}

TEST(Errors, AreFinalOnlyWhereThatIsKnownOfTheStatement) {
  const auto is_final = [](int code, std::string_view statement, std::string_view body = "") {
    return classify({500, code, body, statement}, "http://h:1").is_final();
  };
  EXPECT_TRUE(is_final(524, "ALTER TABLE t DROP COLUMN v"));
  EXPECT_TRUE(is_final(36, "ALTER TABLE t DROP COLUMN v"));
  EXPECT_FALSE(is_final(36, "ALTER TABLE t DROP COLUMN v", "a mutation which is not finished yet"));
  EXPECT_FALSE(is_final(529, "ALTER TABLE t DROP COLUMN v"));
  EXPECT_FALSE(is_final(497, "ALTER TABLE t DROP COLUMN v"));
  EXPECT_FALSE(is_final(12345, "ALTER TABLE t DROP COLUMN v"));
  EXPECT_FALSE(is_final(47, ""));
}

TEST(Errors, AreFoundBehindResults) {
  const std::string body =
      "Code: 1 is a row\r\n__exception__\r\ntag\r\nCode: 241. DB::Exception: Full (version 26.7)\n";
  EXPECT_TRUE(holds_exception(body));
  EXPECT_FALSE(holds_exception("Code: 1 is a row"));
  const ServerError error = classify({200, 0, body}, "http://h:1");
  EXPECT_EQ(error.code(), 241);
  EXPECT_STREQ(error.what(), "ClickHouse at http://h:1: Code: 241. DB::Exception: Full");
}

}  // namespace
}  // namespace walferry::clickhouse
