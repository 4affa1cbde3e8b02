#include "config/url.h"

#include "config/load.h"
#include "support.h"

namespace walferry {
namespace {

auto parts_of(std::string_view text) {
  const HttpUrl url = clickhouse_url(text);
  return std::tuple(url.origin(), url.path, url.user, url.password, url.server.is_loopback());
}

TEST(Url, SetsTheSecretsApart) {
  using testing::FieldsAre;
  EXPECT_THAT(parts_of("https://lo%40der:p%2F:%40ss;%0A@ch.example:443/proxy/"),
              FieldsAre("https://ch.example:443", "/proxy/", "lo@der", "p/:@ss;\n", false));
  EXPECT_THAT(parts_of("http://[::1]"), FieldsAre("http://[::1]:8123", "/", "", "", true));
  EXPECT_THAT(parts_of("http://:p@my_host:80"),
              FieldsAre("http://my_host:80", "/", "default", "p", false));
  EXPECT_THAT(parts_of("https://127.0.0.1.example"),
              FieldsAre("https://127.0.0.1.example:8443", "/", "", "", false));
}

TEST(Url, IsRefusedByItsSettingAndNeverQuoted) {
  for (const std::string url :
       {"clickhouse://u:secret@h:9000", "http://u:12/secret@h", "http://h/?password=secret",
        "http://h/?password=a@secret", "http://u:secret", "http://u:secret@", "http://u:a@secret@h",
        "http://u:1?a=secret@h", "http://u:secret@h:0", "http://u:sec ret@h", "http://"}) {
    for (const std::string key : {"url", "cluster_urls"}) {
      const std::string other = key == "url" ? "" : "url = 'http://h'\ncluster = 'c'\n";
      const std::string text = fmt::format("[destination]\n{}{} = '{}'", other, key, url);
      EXPECT_THAT(refusal([&] { return parse_config(text, "f.toml"); }),
                  testing::AllOf(testing::HasSubstr("destination." + key),
                                 testing::Not(testing::HasSubstr("secret"))));
    }
  }
}

TEST(Url, HostAndPortAreReadAsWritten) {
  for (const char* text : {"db", "db:80", "127.0.0.1:0", "0.0.0.0:9470", ":9470", "[::]:9470",
                           "[fe80::1%eth0]:8125", "my_agent.svc:65535"}) {
    EXPECT_EQ(HostPort::parse(text).value_or(HostPort{"refused"}).text(), text);
  }
  for (const char* text : {"db:", "db:65536", "db:-1", "db:x", "::1", "[::1", "[db]", "a b", "u@db",
                           "db/path", "db:1:2"}) {
    EXPECT_FALSE(HostPort::parse(text)) << text;
  }
}

TEST(Url, NamesABigQueryProject) {
  EXPECT_EQ(bigquery_project("bigquery://example.com:shop-1/"), "example.com:shop-1");
  for (const char* url : {"bigquery://", "bigquery://Shop", "bigquery://p/dataset", "p"}) {
    EXPECT_THAT(refusal([&] { return bigquery_project(url); }), testing::HasSubstr("project's id"));
  }
}

TEST(Url, PercentCodesCarryEveryByte) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  EXPECT_EQ(percent_decode(percent_encode(bytes)), bytes);
  EXPECT_EQ(percent_encode("a-._~ +/"), "a-._~%20%2B%2F");
}

}  // namespace
}  // namespace walferry
