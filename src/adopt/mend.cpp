// Streams into the tables that were taken over, and makes them exact.

#include <algorithm>
#include <map>

#include "admin/offline.h"
#include "adopt/adoption.h"
#include "base/each_of.h"
#include "base/error.h"
#include "base/log.h"
#include "pipeline/pipeline.h"
#include "state/state_store.h"
#include "verify/verify.h"

namespace walferry::adopt {
namespace {

using namespace std::chrono_literals;

// With the sources that have something to mend. In this mode a table that is there already is not
// loaded. One that is not there would show only its new rows, so it is left for `run`.
Config streaming_only(Config config, const Adoption& adoption) {
  config.sources.clear();
  for (const SourceAdoption& source : adoption) {
    if (source.tables.empty()) continue;
    SourceConfig& streamed = config.sources.emplace_back(source.setup.source);
    streamed.mode = Mode::kStreamOnly;
    std::ranges::transform(source.others, std::back_inserter(streamed.exclude_tables),
                           TablePattern::of);
  }
  return config;
}

const TableRecord* record_of(const SourceRecord& record, const TableAdoption& table) {
  const auto found = record.tables.find(key_of(table.spec));
  return found == record.tables.end() ? nullptr : &found->second;
}

// Returns once every change to its tables that is still to come will reach them.
void await_stream(Pipeline& pipeline, const SourceAdoption& source, Destination& destination,
                  std::chrono::milliseconds patience) {
  for (const auto deadline = Clock::now() + patience;;) {
    const SourceRecord record = admin::read_record(destination, source.setup);
    const auto waiting = std::ranges::find_if(source.tables, [&](const TableAdoption& table) {
      const TableRecord* stored = record_of(record, table);
      return stored == nullptr || stored->stale || stored->unexposed || stored->load;
    });
    if (waiting == source.tables.end()) return;
    if (!pipeline.wait(250ms) && Clock::now() < deadline) continue;
    fail(Fault::kTransient,
         "{} is not being streamed; mend what the log names, and run `walferry adopt` again",
         waiting->source_table.text());
  }
}

Mended mend_table(const Config& config, const SourceConfig& source, const TableAdoption& table,
                  Destination& destination, Pipeline& pipeline) {
  log::info("comparing {} with {}", table.spec.name.text(), table.source_table.text());
  const auto flush = [&](const std::string& name, const TableName& of, Lsn position) {
    return std::optional(pipeline.flush(name, of, position).stored);
  };
  const verify::VerifyRequest request{.sources = {source},
                                      .repair = true,
                                      .adopted = key_of(table.spec),
                                      .flush = flush,
                                      .report = [](const verify::TableVerdict&) {}};
  const verify::Verdict verdict = verify::compare_all(config, destination, request);
  Mended mended{source.name, table.source_table, table.spec.name};
  if (!verdict.errors.empty() || verdict.tables.empty()) {
    mended.problem =
        verdict.errors.empty() ? "it was dropped or renamed" : verdict.errors.front().error;
    return mended;
  }
  const verify::TableVerdict& result = verdict.tables.front();
  mended.rows = result.rows;
  mended.counts = result.mended;
  if (!result.equal()) {
    mended.problem = result.error.empty() ? "some rows cannot be mended one by one" : result.error;
  }
  return mended;
}

void note_as_loaded(const Config& config, const SourceSetup& setup,
                    const std::vector<const TableAdoption*>& tables, Destination& destination) {
  const auto lock = admin::lock_idle_source(config, setup);
  StateWriter writer(destination);
  StateStore store(writer, setup.slot(), setup.owner());
  std::vector<StateEntry> entries;
  for (const TableAdoption* table : tables) {
    const TableRecord* stored = record_of(store.record(), *table);
    if (stored == nullptr || stored->stale || stored->load) continue;
    TableRecord loaded = *stored;
    loaded.loaded = true;
    entries.push_back(encode_state(setup.slot(), loaded));
  }
  store.write(std::move(entries));
}

}  // namespace

bool mend(const Config& config, const Adoption& adoption, Destination& destination,
          std::chrono::milliseconds patience, const std::function<void(const Mended&)>& report) {
  const Config streaming = streaming_only(config, adoption);
  if (streaming.sources.empty()) return true;
  std::map<const SourceAdoption*, std::vector<const TableAdoption*>> exact;
  bool all_exact = true;
  {
    Pipeline pipeline(streaming, destination, false);
    if (!pipeline.try_to_start())
      fail(Fault::kTransient, "the destination does not answer; run `walferry adopt` again");
    auto streamed = streaming.sources.begin();
    for (const SourceAdoption& source : adoption) {
      if (source.tables.empty()) continue;
      await_stream(pipeline, source, destination, patience);
      for (const TableAdoption& table : source.tables) {
        const Mended mended = mend_table(streaming, *streamed, table, destination, pipeline);
        report(mended);
        all_exact = all_exact && mended.problem.empty();
        if (mended.problem.empty()) exact[&source].push_back(&table);
      }
      ++streamed;
    }
  }
  for (const auto& [source, tables] : exact)
    note_as_loaded(config, source->setup, tables, destination);
  return all_exact;
}

}  // namespace walferry::adopt
