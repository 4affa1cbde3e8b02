#include "bigquery/client/jobs.h"

#include "base/log.h"
#include "bigquery/client/job.h"

namespace walferry::bigquery {

void Jobs::query(std::string_view purpose, const std::string& sql, const ResultVisitor& visit) {
  if (!Job(*this, purpose, sql).run_if_it_fits(visit)) query_in_parts(purpose, sql, visit);
}

void Jobs::execute(std::string_view purpose, const std::string& sql) {
  Job(*this, purpose, sql).run();
}

bool Jobs::meets_row_policy(std::string_view purpose, const std::string& sql) {
  Job job(*this, purpose, sql);
  job.run([](ResultRow&) {});
  return read_json([&] {
    return job.statistics()
        .value("rowLevelSecurityStatistics", nlohmann::json::object())
        .value("rowLevelSecurityApplied", false);
  });
}

// A result may have 10 GB, and a table any size. A query for each part would be billed for the
// whole source each time, and see it at another moment. So the result is stored once, in a table
// that is clustered by part. That one is a session's: it has none of the source's policies, but
// nobody else can read it, and it goes by itself if this process does.
void Jobs::query_in_parts(std::string_view purpose, const std::string& sql,
                          const ResultVisitor& visit) {
  constexpr int kParts = 1 << 20;
  Job store(*this, purpose,
            fmt::format("CREATE OR REPLACE TEMP TABLE _SESSION.result CLUSTER BY _part AS "
                        "SELECT *, CAST(FLOOR(RAND() * {}) AS INT64) AS _part FROM ({})",
                        kParts, sql));
  const std::string session = store.run_in_new_session();
  const auto end_session = [&] {
    try {
      Job(*this, purpose, "CALL BQ.ABORT_SESSION()", session).run();
    } catch (const Error& error) {
      log::warn("a temporary table stays for a day: {}", error.what());
    }
  };
  try {
    // How well the rows compress is not known beforehand, and a job that fails is not billed.
    for (int from = 0, width = kParts / 2; from < kParts;) {
      Job part(*this, purpose,
               fmt::format("SELECT * EXCEPT (_part) FROM _SESSION.result "
                           "WHERE _part >= {} AND _part < {}",
                           from, from + width),
               session);
      if (width == 1) {
        part.run(visit);
      } else if (!part.run_if_it_fits(visit)) {
        width /= 2;
        continue;
      }
      from += width;
    }
  } catch (...) {
    end_session();
    throw;
  }
  end_session();
}

}  // namespace walferry::bigquery
