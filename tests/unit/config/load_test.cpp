#include "config/load.h"

#include "config/url.h"
#include "config/values.h"
#include "support.h"

namespace walferry {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kSources = R"(
[sources.jp]
url = "postgres://me@jp/shop"
[sources.us]
url = "host=us dbname=shop"
)";

// `text` comes first, so its lines keep their numbers.
Config parse(const std::string& text) {
  return parse_config(text + "\n" + kSources, "f.toml");
}

Config with_source(const std::string& url) {
  return load_config({.sources = {url}});
}

TEST(Config, ReadsEverySection) {
  const Config config = parse(R"(
    name = "shop"
    listen = 9000
    log_format = "json"
    [destination]
    url = "https://loader:x@ch:8443"
    sync_interval = "10s"
    purge_deleted_rows = true
    cluster = "main"
    insert_quorum = 2
    [load]
    threads = 8
    [stream]
    buffer = "128MiB"
    [dogstatsd]
    url = "agent"
  )");
  EXPECT_EQ(config.name, "shop");
  EXPECT_EQ(config.listen, "127.0.0.1:9000");
  EXPECT_FALSE(config.listen_is_default);
  EXPECT_EQ(config.log_format, log::Format::kJson);
  EXPECT_EQ(config.destination.sync_interval, 10s);
  EXPECT_EQ(config.destination.purge_deleted_rows, 1h);
  EXPECT_EQ(config.destination.clickhouse.insert_quorum, "2");
  EXPECT_EQ(config.load.threads, 8);
  EXPECT_EQ(config.stream.buffer, 128 * kMiB);
  EXPECT_EQ(config.dogstatsd.url, "udp://agent:8125");
  EXPECT_EQ(config.sources.at(1).url, "host=us dbname=shop");
}

TEST(Config, SourcesInheritFromTheTop) {
  const Config config = parse(
      "on_gap = 'reload'\nmode = 'stream_only'\n[sources.eu]\nurl = 'dbname=a'\nmode = "
      "'load_only'");
  EXPECT_EQ(config.sources.at(0).mode, Mode::kLoadOnly);
  EXPECT_EQ(config.sources.at(0).on_gap, OnGap::kReload);
  EXPECT_EQ(config.sources.at(1).mode, Mode::kStreamOnly);
}

TEST(Config, ReadsTheSameWithBomAndCrlf) {
  const std::string plain = "[sources.a]\nurl = '''\nhost=a\ndbname=b'''\n";
  const std::string windows = "\xEF\xBB\xBF[sources.a]\r\nurl = '''\r\nhost=a\r\ndbname=b'''\r\n";
  EXPECT_EQ(parse_config(windows, "f").sources, parse_config(plain, "f").sources);
}

TEST(Config, UnifiedMembersComeFromTableTablesAndSources) {
  const Config config = parse(R"(
    [unified."a.all"]
    table = "app.orders"
    tables.us = "sales"
    [unified."a.*"]
    table = "app.*"
    sources = ["jp"]
  )");
  EXPECT_EQ(config.unified.at(0).members.at("jp").text(), "app.orders");
  EXPECT_EQ(config.unified.at(0).members.at("us").text(), "sales");
  EXPECT_FALSE(config.unified.at(0).members_are_listed);
  EXPECT_EQ(config.unified.at(1).name, (TableName{"a", "*"}));
  EXPECT_EQ(config.unified.at(1).members.size(), 1);
  EXPECT_TRUE(config.unified.at(1).members_are_listed);
}

TEST(Config, NamesThePlaceTheCauseAndTheFix) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[destination]\nsync_intervall = '1s'",
       "f.toml:2: destination.sync_intervall: unknown key; did you mean sync_interval?"},
      {"[sources.a]\nulr = 'x'", "f.toml:2: sources.a.ulr: unknown key; did you mean url?"},
      {"batch_rows = 1", "f.toml:1: batch_rows: unknown key; it belongs under [destination]"},
      {"[table.app.orders]\nkey = ['id']", "a name with a dot needs quotes"},
      {"[unified.db.orders]\ntable = 't'", "a name with a dot needs quotes"},
      {"[sources.a]", "f.toml:1: sources.a: it has no url"},
      {"[destination]\nsync_interval = 10",
       "f.toml:2: destination.sync_interval: it must be a dur"},
      {"[destination]\nsync_interval = 10s", "f.toml:2:19: not valid TOML: write key = value"},
      {"\nname\u00a0= 'a'", "f.toml:2:5: not valid TOML: the line has a no-break"},
      {"name = \u201ca\u201d", "curly quotes"},
      {"```toml", "Markdown"},
      {"name = 'a'\nname = 'b'", "given twice"},
      {"[load]\nthreads = 0", "a whole number from 1 to 256, not 0"},
      {"[stream]\nbuffer = '1KiB'", "from 64 KiB to 64 GiB"},
      {"[destination]\ninserts_per_second = nan", "a number from"},
      {"mode = 'both'", "load_and_stream, stream_only or load_only"},
      {"tables = []", "leave it out to take every table"},
      {"tables = [\n'a',\n'a.b.c']", "f.toml:3: tables: the table pattern"},
      {"database = '{db}'", "only {source}, {schema} and {table}"},
      {"name = '${WALFERRY_NOT_SET}'", "f.toml:1: name: the environment variable WALFERRY_NOT_SET"},
      {"name = '${OPEN'", "for a literal ${ write $${"},
      {"listen = 'localhost'", "127.0.0.1:9470"},
      {"token = 'short'", "at least 16"},
      {"[destination]\nurl = 'clickhouse://h:9000'", "HTTP interface"},
      {"[destination]\nurl = 'bigquery://p/dataset'", "bigquery://project"},
      {"[destination]\nurl = 'http://h'\nlocation = 'EU'",
       "f.toml:3: destination.location: it app"},
      {"[destination]\nurl = 'bigquery://p'\ncluster = 'c'", "applies to ClickHouse"},
      {"[destination]\nurl = 'http://h'\n[local]\ndata = 'd'", "applies to the local ClickHouse"},
      {"[table.t]\nmax_staleness = '1m'", "applies to BigQuery"},
      {"[unified.orders]\ntable = 't'", "database.table"},
      {"[unified.'a.b']\ntable = 't'\nsources = ['jpn']", "did you mean jp?"},
      {"[unified.'a.b']\ntable = 't'\nrecord_source = 'x'", "put {source} in record_source"},
      {"[unified.'a.b']\ntable = 's*.t'\nrecord_source = '{source}'", "put {schema}"},
      {"[unified.'a.b']\ntable = 't*'", "put {table}"},
      {"[unified.'a.b']\ntable = 't'\nkind = 'view'\nkeep_source_tables = false", "a view reads"},
      {std::string("n\0a\0", 4), "save it as UTF-8"},
      {std::string(2 * kMiB, '\n'), "at most 1 MiB"},
      {"a" + std::string(20'000, 'a') + " = 1", "longer than 16 KiB"},
      {"a.a.a.a.a.a.a.a.a.a = 1", "nested"},
  };
  for (const auto& c : cases) {
    EXPECT_THAT(refusal([&] { return parse(c.first); }), HasSubstr(c.second));
  }
}

TEST(Config, NoRefusalRepeatsAPassword) {
  const Variable secret("SECRET", "hunter2");
  for (const char* text : {
           "[sources.a]\nurl = postgres://u:hunter2@h/d",
           "[sources.a]\nurl = \"postgres://u:hunter2@h/d",
           "[sources.a]\nurl = 'mysql://u:hunter2@h/d'",
           "[sources.a]\nurl = 'postgres://u:x@hunter2@h/d'",
           "[sources.a]\nurl = 'postgres://u:1/hunter2@h/d'",
           "[sources.a]\nurl = 'postgres://u:%hunter2@h/d'",
           "[sources.a]\nurl = 'postgres://u:hunter2/d'",
           "[sources.a]\nurl = 'postgres://u:hunter2@[::1/d'",
           "[sources.a]\nurl = 'password=x hunter2'",
           "[sources.a]\nurl = 'password=x hunter2=y'",
           "[sources]\na = 'postgres://u:hunter2@h/d'",
           "[sources.'postgres://u:hunter2@h/d']",
           "[destination]\nurl = 'https://u:1#hunter2@h'",
           "[destination]\nurl = 'https://u:1?hunter2@h'",
           "[destination]\nurl = 'https://u:hunter2@h:port'",
           "listen = 'https://u:hunter2@h'",
           "mode = '${SECRET}'",
       }) {
    EXPECT_THAT(refusal([&] { return parse(text); }),
                AllOf(HasSubstr("f.toml:"), Not(HasSubstr("hunter2"))));
  }
}

TEST(Variables, AreEscapedForTheirPlaceInAUrl) {
  const Variable password("PW", "p@s/:#?% '\\");
  const Variable host("HOST", "db:5433");
  const Variable whole("WHOLE", "postgres://u:a%40@h/d");
  const Variable nothing("NOTHING", "");
  const std::string encoded = "p%40s%2F%3A%23%3F%25%20%27%5C";
  EXPECT_EQ(expand_url_variables("postgres://u:${PW}@${HOST}/d"),
            "postgres://u:" + encoded + "@db:5433/d");
  EXPECT_EQ(expand_url_variables("${WHOLE}?password=${PW}"),
            "postgres://u:a%40@h/d?password=" + encoded);
  EXPECT_EQ(expand_url_variables("password=${NOTHING} dbname=d"), "password='' dbname=d");
  for (const char* url : {"dbname=${PW} user=u", "user='a b' dbname='${PW}'", "dbname = ${PW}",
                          "postgres://h/?dbname=${PW}"}) {
    EXPECT_EQ(source_database(expand_url_variables(url)), "p@s/:#?% '\\") << url;
  }
}

TEST(Variables, LeaveOtherDollarsAlone) {
  const Variable inner("INNER", "${X}");
  EXPECT_EQ(expand_variables("$a $$ $${X} ${INNER}"), "$a $$ ${X} ${X}");
}

TEST(Flags, BuildTheSameConfigAsAFile) {
  const Config flags = load_config({.sources = {"postgres://me@db/shop"},
                                    .tables = {"app.*, \"a,b\"", "t"},
                                    .destination = "https://ch:8443",
                                    .on_gap = "reload",
                                    .sync_interval = "2s"});
  const Config file = parse_config(R"(
    destination = { url = "https://ch:8443", sync_interval = "2s" }
    [sources.shop]
    url = "postgres://me@db/shop"
    tables = ["app.*", '"a,b"', "t"]
    on_gap = "reload"
  )",
                                   "f");
  EXPECT_EQ(flags.sources, file.sources);
  EXPECT_EQ(flags.destination, file.destination);
}

TEST(Flags, NameTheSourceAsLibpqNamesTheDatabase) {
  {
    const Variable database("PGDATABASE", "from_variable");
    EXPECT_EQ(with_source("postgres://me@db").sources.at(0).name, "from_variable");
    EXPECT_EQ(with_source("postgres://me@db/a%20b").sources.at(0).name, "a b");
  }
  EXPECT_EQ(with_source("host=db user=me").sources.at(0).name, "me");
}

TEST(Flags, AreNamedInRefusals) {
  EXPECT_THAT(refusal([] { return load_config({.sources = {"dbname=a"}, .sync_interval = "x"}); }),
              HasSubstr("--sync-interval: it must be a duration"));
  EXPECT_THAT(refusal([] { return load_config({.sources = {"dbname=a", "host=b dbname=a"}}); }),
              HasSubstr("both called \"a\""));
  EXPECT_THAT(refusal([] { return load_config({.file = "f", .sources = {"dbname=a"}}); }),
              HasSubstr("--source and -c"));
  EXPECT_THAT(refusal([] { return load_config({.file = "f", .tables = {"t"}}); }),
              HasSubstr("--tables: it goes with --source"));
  EXPECT_THAT(refusal([] { return with_source("dbname=a sslmod=require"); }),
              HasSubstr("did you mean sslmode?"));
  EXPECT_THAT(refusal([] { return load_config({.file = "/"}); }), HasSubstr("cannot read /"));
}

TEST(DogStatsd, FollowsDatadogsVariables) {
  const Variable host("DD_AGENT_HOST", "fd00::1");
  const Variable port("DD_DOGSTATSD_PORT", "9125");
  const Variable environment_name("DD_ENV", "prod");
  const Variable tags("DD_TAGS", "a:1 b:2,c");
  EXPECT_EQ(parse("").dogstatsd.url, "");
  const DogStatsdConfig config = parse("[dogstatsd]").dogstatsd;
  EXPECT_EQ(config.url, "udp://[fd00::1]:9125");
  EXPECT_THAT(config.tags, ElementsAre("env:prod", "a:1", "b:2", "c"));
  const Variable url("DD_DOGSTATSD_URL", "unix:///run/dsd.socket");
  EXPECT_EQ(parse("[dogstatsd]").dogstatsd.url, "unix:///run/dsd.socket");
}

TEST(Restart, IsNeededForAllButSourcesTablesAndLogs) {
  EXPECT_THAT(
      changes_needing_restart(parse(""), parse("log_level = 'debug'\ntables = 't'\nlisten = 'off'\n"
                                               "[load]\nthreads = 1")),
      ElementsAre("listen", "[load]"));
}

}  // namespace
}  // namespace walferry
