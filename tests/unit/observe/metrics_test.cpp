#include "observe/metrics.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <prometheus/text_serializer.h>

#include "observe/dogstatsd.h"
#include "sample.h"

namespace walferry::observe {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::string scrape(const PipelineStatus& status) {
  return prometheus::TextSerializer().Serialize(collect_metrics(status));
}

TEST(Metrics, HistogramBucketsAddUp) {
  PipelineStatus status = sample_status();
  status.sources[0].lag.counts.front() = 2;
  status.sources[0].lag.counts.at(3) = 3;
  status.sources[0].lag.counts.back() = 1;
  const std::string text = scrape(status);
  EXPECT_THAT(text, HasSubstr("walferry_commit_lag_seconds_bucket{source=\"jp\",le=\"0.25\"} 5\n"));
  EXPECT_THAT(text, HasSubstr("walferry_commit_lag_seconds_bucket{source=\"jp\",le=\"+Inf\"} 6\n"));
  EXPECT_THAT(text, HasSubstr("walferry_commit_lag_seconds_count{source=\"jp\"} 6\n"));
}

TEST(Metrics, AnUnknownSlotIsAbsentAndNotZero) {
  PipelineStatus status = sample_status();
  EXPECT_THAT(scrape(status), HasSubstr("walferry_slot_retained_bytes{source=\"jp\"} 3145728\n"));
  status.sources[0].slot.reset();
  EXPECT_THAT(scrape(status), Not(HasSubstr("walferry_slot_")));
  EXPECT_THAT(scrape(status), HasSubstr("walferry_source_up{source=\"jp\"} 0\n"));
}

TEST(Metrics, AnUnknownLagIsAbsentAndNotZero) {
  PipelineStatus status = sample_status();
  status.sources[0].lag_seconds.reset();
  EXPECT_THAT(scrape(status), Not(HasSubstr("walferry_lag_seconds")));
  EXPECT_THAT(scrape(status), Not(HasSubstr("walferry_table_lag_seconds")));
  EXPECT_THAT(DogStatsdFormat({}).lines(status), Not(Contains(StartsWith("walferry.lag_seconds"))));
  EXPECT_THAT(DogStatsdFormat({}).lines(status),
              Contains(StartsWith("walferry.table_lag_known:0")));
}

TEST(Metrics, AHistoryHasASnapshotAndIsNoFurtherTable) {
  EXPECT_THAT(scrape(sample_status()), Not(HasSubstr("snapshot")));
  PipelineStatus status = sample_with_history();
  EXPECT_THAT(scrape(status), HasSubstr("walferry_snapshot_age_seconds{source=\"jp\"} 4\n"));
  EXPECT_THAT(scrape(status), HasSubstr("walferry_tables{source=\"jp\",state=\"streaming\"} 1\n"));
  status.sources[0].tables[1].state = TableState::kDropped;
  EXPECT_THAT(scrape(status), Not(HasSubstr("snapshot")));
}

TEST(Metrics, NamesStayLabelValues) {
  PipelineStatus status = sample_status();
  status.sources[0].tables[0].source_table = {"a.b", "ü\n\xff}"};
  EXPECT_THAT(scrape(status), HasSubstr(R"(table="\"a.b\".ü\\x0a\\xff}")"));
}

TEST(DogStatsd, CountsAreIncreases) {
  PipelineStatus status = sample_status();
  DogStatsdFormat format({"env:prod"});
  const std::string tags =
      "|c|#walferry:shop,env:prod,pg_source:jp,table:app.orders,destination:jp.app_orders";
  EXPECT_THAT(format.lines(status), Contains("walferry.rows_pushed:1200" + tags));
  EXPECT_THAT(format.lines(status), Not(Contains(StartsWith("walferry.rows_pushed"))));
  status.sources[0].tables[0].rows_pushed = 1205;
  EXPECT_THAT(format.lines(status), Contains("walferry.rows_pushed:5" + tags));
  status.sources[0].tables[0].rows_pushed = 2;
  EXPECT_THAT(format.lines(status), Contains("walferry.rows_pushed:2" + tags));
}

TEST(DogStatsd, NamesStayTagValues) {
  PipelineStatus status = sample_status();
  status.sources[0].name = "a|b,c#d";
  EXPECT_THAT(DogStatsdFormat({"x\ny"}).lines(status),
              Contains("walferry.lag_seconds:0.25|g|#walferry:shop,x_y,pg_source:a_b_c_d"));
}

TEST(DogStatsd, ServiceCheckFollowsReadiness) {
  PipelineStatus status = sample_status();
  DogStatsdFormat format({});
  EXPECT_EQ(format.lines(status).back(), "_sc|walferry.can_replicate|0|#walferry:shop");
  status.sources[0].state = SourceState::kStopped;
  EXPECT_EQ(format.lines(status).back(), "_sc|walferry.can_replicate|2|#walferry:shop");
}

TEST(DogStatsd, DatagramsHoldWholeLines) {
  EXPECT_THAT(pack_datagrams({"aaa", "bbb", "c", "ddddddddd", "e"}, 8),
              ElementsAre("aaa\nbbb\n", "c\n", "ddddddddd\n", "e\n"));
}

}  // namespace
}  // namespace walferry::observe
