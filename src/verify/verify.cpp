#include "verify/verify.h"

#include <set>
#include <thread>

#include "base/error.h"
#include "config/words.h"
#include "plan/selection.h"
#include "verify/compare_keyless.h"
#include "verify/source_picture.h"

namespace walferry::verify {
namespace {

// A TRUNCATE or plain DDL takes a running walferry a moment to carry out.
constexpr int kAttempts = 4;
constexpr std::chrono::milliseconds kBetweenAttempts{700};

class SourceVerifier {
 public:
  SourceVerifier(const Config& config, const SourceConfig& source, Destination& destination,
                 const VerifyRequest& request, std::optional<postgres::Pool>& pool)
      : config_(config),
        setup_(SourceSetup::of(config, source)),
        destination_(destination),
        request_(request),
        pool_(pool),
        picture_(look()) {}

  // With nothing in them but their names. A history has no present rows of its own to compare.
  [[nodiscard]] std::vector<TableVerdict> tables() const {
    std::vector<TableVerdict> tables;
    tables.reserve(picture_.selection.desired.size());
    for (const auto& [key, desired] : picture_.selection.desired) {
      if (desired.spec.history != 0) continue;
      tables.push_back({setup_.source.name, desired.source_table, key});
    }
    for (const Refusal& refusal : picture_.selection.refused) {
      if (refusal.skipped || refusal.history || picture_.selection.desired.contains(refusal.key))
        continue;
      tables.push_back({setup_.source.name, refusal.table, refusal.key});
    }
    return tables;
  }

  [[nodiscard]] const std::vector<NotCopied>& not_copied() const {
    return picture_.selection.not_copied;
  }

  TableVerdict verify(const TableVerdict& blank) {
    for (int attempt = 1;; ++attempt) {
      TableVerdict verdict = blank;
      bool changed = false;
      try {
        if (attempt > 1) picture_ = look();
        compare_table(verdict, changed);
        return verdict;
      } catch (const Error& error) {
        verdict.error = error.what();
      }
      if (!changed || attempt == kAttempts) return verdict;
      std::this_thread::sleep_for(kBetweenAttempts);
    }
  }

  // It is an error even if the rows are equal.
  void require_no_gap() const { verify::require_no_gap(setup_, pool(), destination_); }

 private:
  [[nodiscard]] postgres::Pool& pool() const {
    const postgres::Endpoint endpoint = source_endpoint(setup_, config_.stream.timeout);
    if (!pool_ || pool_->endpoint().url != endpoint.url) pool_.emplace(endpoint);
    return *pool_;
  }

  void require_same_history(const Target& target, std::uint32_t epoch) const {
    try {
      require_same_log(setup_, pool(), destination_, target, epoch);
    } catch (const std::runtime_error& problem) {
      fail(Fault::kRejected, "not repaired: {}", problem.what());
    }
  }

  [[nodiscard]] Picture look() const { return Picture::take(setup_, pool(), destination_); }

  [[nodiscard]] bool has_changed(const TableKey& key) const {
    const Picture now = look();
    if (!now.reason_not_ready(key).empty()) return true;
    const TableRecord& was = picture_.record.tables.at(key);
    const TableRecord& is = now.record.tables.at(key);
    return is.target_id != was.target_id || is.floor != was.floor || is.spec != was.spec ||
           is.shape != was.shape || is.kept != was.kept;
  }

  // Where it throws, `changed` says whether a fresh look may help.
  void compare_table(TableVerdict& verdict, bool& changed) const {
    const TableKey& key = verdict.copy;
    if (const std::string reason = picture_.reason_not_ready(key); !reason.empty()) {
      const auto stored = picture_.record.tables.find(key);
      // A table with no key counts as stale all through a copy, which may be a routine one.
      changed = stored != picture_.record.tables.end() &&
                (!stored->second.stale || stored->second.continuous);
      throw Error(Fault::kTransient, reason);
    }
    const DesiredTable& desired = picture_.selection.desired.at(key);
    TableRecord state = picture_.record.tables.at(key);
    state.loaded = state.loaded || request_.adopted;
    const TableSpec visible = visible_part(state.spec);
    const std::size_t hidden = state.spec.columns.size() - visible.columns.size();
    for (const std::size_t place : visible.key) {
      verdict.key_columns.push_back(desired.source_columns[hidden + place]);
    }
    // With no key, a row is named by all its values.
    for (std::size_t at = 0; visible.key.empty() && at < visible.columns.size(); ++at) {
      verdict.key_columns.push_back(desired.source_columns[hidden + at]);
    }
    const auto require_unchanged = [&] {
      if (!has_changed(key)) return;
      fail(Fault::kTransient, "it was altered, truncated or reloaded while it was being compared");
    };
    try {
      TargetPtr target = destination_.open_one({visible, state.target_id}).target;
      if (!target) fail(Fault::kRejected, "its destination table is gone; run `walferry resync`");
      const TableReader table(config_, pool(), destination_, std::move(target), desired);
      const StreamWait stream{setup_, desired, pool(), destination_, request_.flush};
      const auto compare_it = visible.key.empty() ? compare_keyless : compare;
      compare_it({config_, destination_, table, stream, desired, state, request_.repair,
                  request_.adopted.has_value(), request_.keys_named, require_unchanged,
                  [&] { require_same_history(table.target(), state.epoch); }},
                 verdict);
    } catch (const Error&) {
      changed = has_changed(key);
      throw;
    }
  }

  const Config& config_;
  const SourceSetup setup_;
  Destination& destination_;
  const VerifyRequest& request_;
  // All sources share it, so that only one at a time has connections.
  std::optional<postgres::Pool>& pool_;
  Picture picture_;
};

// Places in `tables`.
std::set<std::size_t> choose(const std::vector<TableVerdict>& tables,
                             const std::vector<TablePattern>& patterns, bool all_are_known) {
  std::set<std::size_t> chosen;
  const auto add = [&](const auto& matches) {
    bool found = false;
    for (std::size_t at = 0; at < tables.size(); ++at) {
      if (!matches(tables[at])) continue;
      chosen.insert(at);
      found = true;
    }
    return found;
  };
  if (patterns.empty()) add([](const TableVerdict&) { return true; });
  for (const TablePattern& pattern : patterns) {
    if (add([&](const TableVerdict& table) { return pattern.matches(table.source_table); }) ||
        add([&](const TableVerdict& table) { return pattern.matches(table.copy.name); }) ||
        !all_are_known) {
      continue;
    }
    fail(Fault::kConfig, "{} matches no table that is copied; `walferry status` lists them",
         shown(pattern.text()));
  }
  return chosen;
}

}  // namespace

Verdict compare_all(const Config& config, Destination& destination, const VerifyRequest& request) {
  Verdict verdict;
  std::optional<postgres::Pool> pool;
  std::map<std::string, SourceVerifier> verifiers;
  std::vector<TableVerdict> tables;
  for (const SourceConfig& source : request.sources) {
    try {
      const auto made =
          verifiers.try_emplace(source.name, config, source, destination, request, pool);
      std::ranges::move(made.first->second.tables(), std::back_inserter(tables));
    } catch (const Error& error) {
      verdict.errors.push_back({source.name, error.what()});
    }
  }
  for (const std::size_t at : choose(tables, request.tables, verdict.errors.empty())) {
    if (request.adopted && tables[at].copy != *request.adopted) continue;
    SourceVerifier& verifier = verifiers.at(tables[at].source);
    request.report(verdict.tables.emplace_back(verifier.verify(tables[at])));
  }
  for (const auto& [name, verifier] : verifiers) {
    if (request.tables.empty()) verdict.not_copied[name] = verifier.not_copied();
    try {
      verifier.require_no_gap();
    } catch (const Error& error) {
      verdict.errors.push_back({name, error.what()});
    }
  }
  return verdict;
}

}  // namespace walferry::verify
