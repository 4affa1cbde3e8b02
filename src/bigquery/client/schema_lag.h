#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/timing.h"
#include "bigquery/client/requests.h"

namespace walferry::bigquery {

// How long the write path may take to learn of a table or a column. Google says "minutes".
constexpr std::chrono::minutes kLongestSchemaLag{10};

// What is known of the tables that the write path has not caught up with. A lag belongs to a table
// and the fields of its rows, since one member of a unified table may wait and the others not. No
// I/O. Thread-safe.
class SchemaLag {
 public:
  // The fields to describe. One that is left out has no name, and its column becomes NULL.
  [[nodiscard]] std::vector<Field> described(const TableName& table, const Shipment& shipment,
                                             Clock::time_point now) {
    const auto leaves_out = [](const Lag& lag) { return !lag.left_out.empty(); };
    if (!with(table, shipment, now, leaves_out)) return shipment.fields;
    const std::vector<bool> needed = shipment.fields_with_values();
    std::vector<Field> fields = shipment.fields;
    with(table, shipment, now, [&](Lag& lag) {
      // A field that is needed once stays, or each batch could want a call of its own.
      std::erase_if(lag.left_out, [&](std::size_t at) { return needed[at]; });
      for (const std::size_t at : lag.left_out) fields[at].name.clear();
      return true;
    });
    return fields;
  }

  // The write path lacks some of `described`, and the code of its answer does not say which. So
  // all that are NULL throughout are left out from now on. Gives whether that leaves out more.
  [[nodiscard]] bool leave_out_nulls(const TableName& table, const Shipment& shipment,
                                     const std::vector<Field>& described, Clock::time_point now) {
    const std::vector<bool> needed = shipment.fields_with_values();
    std::vector<std::size_t> nulls;
    bool more = false;
    for (std::size_t at = 0; at < needed.size(); ++at) {
      if (needed[at]) continue;
      nulls.push_back(at);
      more = more || !described[at].name.empty();
    }
    const std::lock_guard lock(mutex_);
    lag_of(table, shipment, now).left_out = std::move(nulls);
    return more;
  }

  // Gives for how long these rows have been refused.
  [[nodiscard]] Clock::duration refused(const TableName& table, const Shipment& shipment,
                                        Clock::time_point now) {
    const std::lock_guard lock(mutex_);
    Lag& lag = lag_of(table, shipment, now);
    if (!lag.refused_since) lag.refused_since = now;
    return now - *lag.refused_since;
  }

  [[nodiscard]] bool is_refused(const TableName& table, const Shipment& shipment,
                                Clock::time_point now) {
    return with(table, shipment, now, [](const Lag& lag) { return lag.refused_since.has_value(); });
  }

  void stored(const TableName& table, const Shipment& shipment, Clock::time_point now) {
    with(table, shipment, now, [](Lag& lag) {
      lag.refused_since.reset();
      return true;
    });
  }

 private:
  struct Lag {
    TableName table;
    std::vector<Field> fields;
    Clock::time_point last_refused;
    std::optional<Clock::time_point> refused_since;
    // Places in `fields`.
    std::vector<std::size_t> left_out;
  };

  // A table that has not been refused for a while gets its full time again, and all its fields.
  Lag* find(const TableName& table, const Shipment& shipment, Clock::time_point now) {
    std::erase_if(lags_,
                  [&](const Lag& lag) { return now - lag.last_refused > kLongestSchemaLag / 4; });
    for (Lag& lag : lags_) {
      if (lag.table == table && lag.fields == shipment.fields) return &lag;
    }
    return nullptr;
  }

  Lag& lag_of(const TableName& table, const Shipment& shipment, Clock::time_point now) {
    Lag* lag = find(table, shipment, now);
    if (lag == nullptr) lag = &lags_.emplace_back(Lag{table, shipment.fields});
    lag->last_refused = now;
    return *lag;
  }

  // False if there is no lag.
  template <typename Visit>
  bool with(const TableName& table, const Shipment& shipment, Clock::time_point now,
            const Visit& visit) {
    const std::lock_guard lock(mutex_);
    Lag* lag = find(table, shipment, now);
    return lag != nullptr && visit(*lag);
  }

  std::mutex mutex_;
  std::vector<Lag> lags_;
};

}  // namespace walferry::bigquery
