#include "pipeline/wait_tickets.h"

#include <algorithm>
#include <charconv>

namespace walferry {
namespace {

// A waiter asks far more often than this.
constexpr std::chrono::seconds kTicketLasts{10};

std::vector<TableName> names_of(const TableStatus& table) {
  std::vector<TableName> names = {table.source_table, table.destination_table};
  names.insert(names.end(), table.union_views.begin(), table.union_views.end());
  // Readers know it by its views too. And a wait for a table is one for its history.
  for (std::size_t at = 1, count = names.size(); at < count; ++at) {
    TableName base = names[at];
    if (!table.history) {
      names.push_back({base.space, base.table + "_current"});
      continue;
    }
    constexpr std::string_view kSuffix = "_history";
    if (base.table.ends_with(kSuffix)) base.table.resize(base.table.size() - kSuffix.size());
    for (const char* view : {"", "_current", "_history", "_snapshot", "_as_of"}) {
      names.push_back({base.space, base.table + view});
    }
  }
  return names;
}

}  // namespace

std::uint64_t WaitTickets::take(SourceMonitor& monitor, const std::string& ticket,
                                const std::vector<TablePattern>& patterns) const {
  std::uint64_t number = 0;
  if (ticket.starts_with(prefix_)) {
    std::from_chars(ticket.data() + prefix_.size(), ticket.data() + ticket.size(), number);
  }
  const Clock::time_point until = Clock::now() + kTicketLasts;
  monitor.waiters.with([&](Waiters& waiters) {
    if (number == 0 || number > waiters.last_ticket) number = ++waiters.last_ticket;
    waiters.until = until;
  });
  bool is_news = false;
  for (const auto& [key, table] : monitor.tables.get()) {
    table->with([&](TableStatus& status) {
      if (!patterns.empty() && !any_matches(patterns, names_of(status))) return;
      is_news = is_news || status.awaited_ticket < number;
      status.awaited_ticket = std::max(status.awaited_ticket, number);
      status.awaited_until = until;
    });
  }
  if (is_news || ticket.empty()) monitor.bell.ring();
  return number;
}

WaitProgress WaitTickets::progress(SourceMonitor& monitor, std::uint64_t ticket,
                                   const std::string& destination_error) const {
  // Before the tables, since that look may have added some.
  const bool looked = monitor.waiters.get().looked_ticket >= ticket;
  const SourceStatus source = monitor.snapshot(destination_error.empty());
  WaitProgress progress{prefix_ + std::to_string(ticket)};
  if (!looked) {
    const char* trouble = shared_trouble(source.state, destination_error.empty());
    progress.behind = trouble != nullptr      ? trouble
                      : source.queued.empty() ? "its source has yet to answer"
                                              : "a request is queued for its source";
  }
  progress.error = source.error.empty() ? destination_error : source.error;
  progress.not_copied = not_copied_summary(source.not_copied);
  for (const TableStatus& table : source.tables) {
    if (table.state == TableState::kSkipped || (!looked && !table.is_copied())) continue;
    WaitProgress::Table& entry = progress.tables.emplace_back(
        WaitProgress::Table{names_of(table), table.history, table.is_copied()});
    if (table.reached_ticket >= ticket) continue;
    entry.behind = table.behind.empty() ? progress.behind : table.behind;
    if (entry.behind.empty()) entry.behind = "its changes are not all stored yet";
    entry.error = table.error.empty() ? table.snapshot_note : table.error;
  }
  return progress;
}

}  // namespace walferry
