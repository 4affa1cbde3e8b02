#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "observe/api.h"
#include "observe/health.h"
#include "observe/history.h"
#include "observe/printable.h"
#include "observe/terminal.h"
#include "sample.h"

namespace walferry::observe {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Readiness, IgnoresStandbysAndSingleTables) {
  PipelineStatus status = sample_status();
  status.sources[0].state = SourceState::kStandby;
  status.sources[0].tables[0].state = TableState::kFailing;
  EXPECT_THAT(reasons_not_ready(status), IsEmpty());
  status.sources[0].state = SourceState::kStopped;
  EXPECT_THAT(reasons_not_ready(status), ElementsAre("source jp is stopped"));
  EXPECT_THAT(reasons_not_ready({}), ElementsAre("walferry is starting"));
}

TEST(Printable, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(printable("größe 注文 😀"), "größe 注文 😀");
  EXPECT_EQ(printable("\x1b[2J\xc2\x9b\xed\xa0\x80\xc3"), R"(\x1b[2J\xc2\x9b\xed\xa0\x80\xc3)");
}

TEST(StatusText, LeadsWithLagAndWal) {
  PipelineStatus status = sample_status();
  status.sources[0].tables[0].error = "refused\nby a constraint";
  status.sources[0].tables[0].method = Method::kKey;
  EXPECT_EQ(status_text(status),
            "SOURCE  STATE       LAG  WAL RETAINED  BEHIND  SLOT\n"
            "jp      running  250 ms         3 MiB   2 KiB  active\n"
            "\n"
            "SOURCE  TABLE       DESTINATION    STATE      METHOD      LAG  "
            "LOADED  PULLED  PUSHED  ALTERED\n"
            "jp      app.orders  jp.app_orders  streaming  key     unknown  "
            "     0      10   1,200        0\n"
            "\n"
            "Destination: http://ch:8123\n"
            "\n"
            "jp app.orders: refused\n"
            "    by a constraint\n");
}

TEST(StatusText, TellsAnOutageOnce) {
  PipelineStatus status = sample_status();
  status.destination_error = status.sources[0].tables[0].error = "no route";
  status.sources[0].error = "cannot store progress: no route";
  EXPECT_THAT(status_text(status), testing::EndsWith("8123\n\ndestination: no route\n"));
}

TEST(StatusJson, ReadsBackAllThatIsShown) {
  PipelineStatus status = sample_status();
  status.sources[0].slot->safe_wal_size = -5;
  status.sources[0].slot->seconds_until_lost = 90;
  status.sources[0].error = "lost the connection";
  status.destination_error = "no route";
  status.sources[0].queued = {{Order::Action::kPause},
                              {Order::Action::kResync, TableName{"app", "orders"}}};
  status.sources[0].tables[0].lag_seconds = 60;
  status.sources[0].tables[0].behind = "it is being loaded again";
  status.sources[0].tables.push_back({.state = TableState::kLoading,
                                      .error = "refused",
                                      .rows_loaded = 7,
                                      .altered_values = 2,
                                      .pages_done = 1,
                                      .pages_total = 4});
  EXPECT_EQ(status_text(status_from_json(status_to_json(status))), status_text(status));
  EXPECT_THROW(static_cast<void>(status_from_json("<html>")), Error);
}

TEST(StatusJson, ReadsBackAHistoryWithItsNote) {
  PipelineStatus status = sample_with_history();
  status.sources[0].tables[1].snapshot_note = "it stands still";
  EXPECT_THAT(
      status_text(status_from_json(status_to_json(status))),
      testing::EndsWith("Snapshot of jp: 4 s old\n\njp app.orders (history): it stands still\n"));
}

TEST(Subject, AMisspelledKeyDoesNotMeanEveryTable) {
  EXPECT_FALSE(subject_from_json(R"({"source": "jp"})").table);
  EXPECT_THROW(static_cast<void>(subject_from_json(R"({"source": "jp", "tabel": "t"})")), Error);
}

TEST(History, GivesRatesAndForgetsTheOldest) {
  PipelineStatus status = sample_status();
  History history;
  std::chrono::system_clock::time_point now;
  history.record(now, status);
  status.sources[0].tables[0].rows_pushed += 100;
  status.sources[0].lag = {.counts = {4}, .sum_seconds = 2};
  history.record(now += 2s, status);
  EXPECT_EQ(history.points().front().pushed_per_second, 0);
  EXPECT_EQ(history.points().back().pushed_per_second, 50);
  EXPECT_EQ(history.points().back().lag_seconds, 0.5);
  for (std::size_t i = 0; i < History::kPoints; ++i) history.record(now += 1s, status);
  EXPECT_EQ(history.points().size(), History::kPoints);
}

TEST(History, RowsThatAreStoredInBurstsMakeASteadyRate) {
  PipelineStatus status = sample_status();
  History history;
  std::chrono::system_clock::time_point now;
  status.buffered_bytes = 1;
  for (int second = 0; second < 60; ++second) {
    if (second % 6 == 0) status.sources[0].tables[0].rows_pushed += 1200;
    history.record(now += 1s, status);
    if (second >= 6) {
      EXPECT_EQ(history.points().back().pushed_per_second, 200) << second;
    }
  }
  status.buffered_bytes = 0;
  for (int second = 0; second < 11; ++second) history.record(now += 1s, status);
  EXPECT_EQ(history.points().back().pushed_per_second, 0);
}

TEST(History, AnUnknownLagIsAHole) {
  PipelineStatus status = sample_status();
  status.sources.push_back({.name = "us"});
  History history;
  history.record({}, status);
  EXPECT_EQ(history.points().back().lag_seconds, std::nullopt);
  status.sources[1].state = SourceState::kStandby;
  history.record({}, status);
  EXPECT_EQ(history.points().back().lag_seconds, 0.25);
}

TEST(LoadProgress, CountsOnlyThePresentLoad) {
  PipelineStatus status = sample_status();
  TableStatus& table = status.sources[0].tables[0];
  table.rows_loaded = 500;
  LoadProgress progress;
  const std::chrono::steady_clock::time_point start;
  EXPECT_FALSE(progress.update(start, status));

  table.state = TableState::kReloading;
  table.pages_total = 100;
  EXPECT_EQ(progress.update(start, status).value().line(),
            "loading jp app.orders: 0%, 0 rows, 0 rows/s");
  table.pages_done = 25;
  table.rows_loaded += table.load_rows = 4000;
  const LoadProgress::Report report = progress.update(start + 2s, status).value();
  EXPECT_EQ(report.bar(80),
            "[#####...............] 25%, 4,000 rows, 2,000 rows/s, 6 s left  jp app.orders");
  EXPECT_EQ(report.bar(10), "[#####...");

  // It starts over.
  table.pages_done = table.load_rows = 0;
  EXPECT_EQ(progress.update(start + 3s, status).value().line(),
            "loading jp app.orders: 0%, 0 rows, 0 rows/s");

  table.state = TableState::kStreaming;
  EXPECT_FALSE(progress.update(start + 4s, status));
}

}  // namespace
}  // namespace walferry::observe
