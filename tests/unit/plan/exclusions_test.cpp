#include "plan/exclusions.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "../config/support.h"
#include "plan/selection.h"
#include "state/state_format.h"

namespace walferry {
namespace {

using postgres::Oid;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A source that is only loaded, whose catalog a test changes between looks. The first column of a
// table is its key.
class Excluding : public testing::Test {
 protected:
  void configure(const std::string& text) {
    const Config config =
        parse_config("mode = 'load_only'\n" + text + "\n[sources.s]\nurl = 'dbname=s'", "f");
    setup = SourceSetup::of(config, config.sources.at(0));
  }

  Oid create(const std::string& name, const std::vector<std::string>& columns, Oid parent = 0) {
    const Oid oid = next_oid++;
    postgres::SourceTable& table = tables[oid];
    table.entry = {oid, TablePattern::parse(name).name()};
    if (parent != 0) table.entry.ancestors = {parent};
    table.indexes = {{"key", oid, {columns.front()}, true, true}};
    for (const std::string& column : columns) {
      table.columns.push_back({.id = ++table.last_column, .name = column, .not_null = true});
    }
    return oid;
  }

  void rename(Oid oid, const std::string& name) {
    tables.at(oid).entry.name = TablePattern::parse(name).name();
  }

  // Gives every table the oid of the one before it, in another cluster.
  void restore() {
    system += "+";
    for (auto& [oid, table] : std::exchange(tables, {})) {
      table.entry.oid = oid - 1;
      tables[oid - 1] = std::move(table);
    }
  }

  // What it finds is stored and read again, as a session would.
  void look() {
    postgres::Catalog catalog;
    for (const auto& [oid, table] : tables) catalog.entries[oid] = table.entry;
    for (const Oid oid : choose_tables(setup, catalog)) catalog.tables[oid] = tables.at(oid);
    selection = select(setup, catalog, Known::of(record, system));
    record.exclusions = {};
    decode_state("slot", encode_state("slot", selection.exclusions), record);
    for (const auto& [key, desired] : selection.desired) {
      record.tables[key] = {desired.source_table, desired.spec, desired.shape};
    }
  }

  // The table's columns after a look, or why it has no copy.
  std::string copy_of(const std::string& name) {
    look();
    const TableName table = TablePattern::parse(name).name();
    for (const auto& [key, desired] : selection.desired) {
      if (desired.source_table == table)
        return fmt::to_string(fmt::join(desired.source_columns, " "));
    }
    const auto refusal = std::ranges::find(selection.refused, table, &Refusal::table);
    return refusal == selection.refused.end() ? "none" : describe(*refusal);
  }

  SourceSetup setup;
  std::map<Oid, postgres::SourceTable> tables;
  Oid next_oid = 100;
  std::string system = "1";
  SourceRecord record;
  Selection selection;
};

constexpr const char* kUsersEmail = "table.users.exclude_columns = ['email']\n";

TEST_F(Excluding, SectionsAddUpAndOnlyIncludeColumnsMakesAnException) {
  configure(std::string(kUsersEmail) + R"(
    table."*".exclude_columns = ["ssn"]
    table.empty.exclude_columns = []
    table."hr_*".include_columns = ["ssn"]
    table.hr_old.exclude_columns = ["ssn"])");
  for (const char* name : {"users", "empty", "hr_staff", "hr_old"}) {
    create(name, {"id", "email", "ssn"});
  }
  EXPECT_EQ(copy_of("users"), "id");
  EXPECT_EQ(copy_of("empty"), "id email");
  EXPECT_EQ(copy_of("hr_staff"), "id email ssn");
  EXPECT_EQ(copy_of("hr_old"), "id email");
  EXPECT_THAT(selection.notices, IsEmpty());
}

TEST_F(Excluding, AnExclusionFollowsRenamesUntilItIsTakenOut) {
  configure(std::string(kUsersEmail) + "table.other.exclude_columns = ['email']");
  const Oid users = create("users", {"id", "email", "city"});
  look();
  for (const std::string name : {"members", "people"}) {
    rename(users, "app." + name);
    tables.at(users).columns[1].name = name + "_mail";
    EXPECT_EQ(copy_of("app." + name), "id city");
  }
  EXPECT_THAT(selection.notices, ElementsAre(HasSubstr("include_columns = [\"email\"]")));
  configure("table.other.exclude_columns = ['email']");
  EXPECT_EQ(copy_of("app.people"), "id people_mail city");
}

TEST_F(Excluding, TablesThatSwapNamesKeepTheirOwnExclusionsAndGainTheOthers) {
  configure(std::string(kUsersEmail) + "table.shops.exclude_columns = ['phone']");
  const Oid users = create("users", {"id", "email", "phone"});
  const Oid shops = create("shops", {"id", "email", "phone"});
  look();
  rename(users, "shops");
  rename(shops, "users");
  EXPECT_EQ(copy_of("users"), "id");
  EXPECT_EQ(copy_of("shops"), "id");
}

TEST_F(Excluding, ALaterTableLacksWhatIsExcludedAnywhere) {
  configure(kUsersEmail);
  const Oid users = create("users", {"id", "email"});
  create("orders", {"id", "email", "mail"});
  look();
  tables.at(users).columns[1].name = "mail";
  const Oid later = create("later", {"id", "mail", "n"});
  EXPECT_EQ(copy_of("later"), "id n");
  tables.at(later).columns[1].name = "contact";
  tables.at(later).columns.push_back({.id = 4, .name = "email"});
  tables.erase(users);
  EXPECT_EQ(copy_of("later"), "id n");
  EXPECT_EQ(copy_of("orders"), "id email mail");

  configure(std::string(kUsersEmail) + "table.later.exclude_columns = ['n']");
  EXPECT_EQ(copy_of("later"), "id");
  configure(std::string(kUsersEmail) + "table.'l*'.include_columns = ['email']");
  EXPECT_EQ(copy_of("later"), "id n email");
  configure(std::string(kUsersEmail) + "table.later.exclude_columns = []");
  EXPECT_EQ(copy_of("later"), "id contact n email");
}

TEST_F(Excluding, TablesWithACopyAreNotLaterThanANewExclusion) {
  configure("");
  create("users", {"id", "email"});
  look();
  create("orders", {"id", "email"});
  look();
  configure(kUsersEmail);
  create("later", {"id", "email"});
  EXPECT_EQ(copy_of("orders"), "id email");
  EXPECT_EQ(copy_of("later"), "id");
}

TEST_F(Excluding, ARenamedColumnIsKnownFromItsCopyAlone) {
  configure(kUsersEmail);
  const Oid users = create("users", {"id", "email"});
  look();
  record.exclusions = {};
  tables.at(users).columns[1].name = "mail";
  EXPECT_EQ(copy_of("users"), "id");
  EXPECT_THAT(selection.unmatched, IsEmpty());
}

TEST_F(Excluding, ARestoreKeepsEachTableAsItWasThoughTheOidsHavePassedOn) {
  configure(std::string("exclude_tables = ['audit']\n") + kUsersEmail);
  const Oid users = create("users", {"id", "email"});
  const Oid audit = create("audit", {"id"});
  create("orders", {"id", "email"});
  look();
  rename(users, "members");
  rename(audit, "trail");
  tables.at(users).columns[1].name = "mail";
  look();
  restore();
  EXPECT_EQ(copy_of("members"), "id");
  EXPECT_THAT(copy_of("trail"), HasSubstr("is skipped"));
  EXPECT_EQ(copy_of("orders"), "id email");
}

TEST_F(Excluding, AReplacementThatLacksAnExcludedColumnMayHaveItUnderANewName) {
  configure(kUsersEmail);
  const Oid users = create("users", {"id", "email", "city"});
  look();
  tables.erase(users);
  create("users", {"id", "mail", "city"});
  EXPECT_EQ(copy_of("users"), "id city");
}

TEST_F(Excluding, ParentsAndChildrenShareTheirExclusions) {
  configure(
      "tables = ['a_1', 'b']\ntable.a.exclude_columns = ['x']\n"
      "table.b_1.exclude_columns = ['y']");
  const Oid child = create("a_1", {"id", "x", "y"}, create("a", {"id", "x", "y"}));
  create("b_1", {"id", "x", "y"}, create("b", {"id", "x", "y"}));
  EXPECT_EQ(copy_of("a_1"), "id y");
  EXPECT_EQ(copy_of("b"), "id x");
  tables.at(child).entry.ancestors.clear();
  EXPECT_EQ(copy_of("a_1"), "id y");
}

TEST_F(Excluding, AnExcludedTableStaysOutUntilItIsNamed) {
  configure("exclude_tables = ['audit']");
  const Oid audit = create("audit", {"id"});
  const Oid part = create("part", {"id"}, audit);
  const Oid events = create("events", {"id"});
  look();
  rename(audit, "trail");
  tables.at(part).entry.ancestors.clear();
  EXPECT_THAT(copy_of("trail"), HasSubstr("is skipped"));
  EXPECT_THAT(copy_of("part"), HasSubstr("is skipped"));
  tables.at(part).entry.ancestors = {events};
  EXPECT_THAT(copy_of("events"), HasSubstr("cannot be replicated"));

  configure("exclude_tables = ['audit']\ntables = ['trail', 'events']");
  EXPECT_EQ(copy_of("trail"), "id");
  EXPECT_EQ(copy_of("events"), "id");
  create("audit", {"id"}, events);
  EXPECT_THAT(copy_of("events"), HasSubstr("its rows include those of public.audit"));
}

TEST_F(Excluding, AColumnThatMatchesNothingIsFoundUnlessItOnceDid) {
  configure("table.'*' = { exclude_columns = ['email', 'emial'] }");
  const Oid users = create("users", {"id", "email"});
  look();
  ASSERT_EQ(selection.unmatched.size(), 1);
  EXPECT_TRUE(selection.unmatched[0].is_new);
  tables.at(users).columns.pop_back();
  look();
  ASSERT_EQ(selection.unmatched.size(), 1);
  EXPECT_EQ(selection.unmatched[0].column, "emial");
  EXPECT_FALSE(selection.unmatched[0].is_new);
}

}  // namespace
}  // namespace walferry
