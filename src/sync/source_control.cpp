#include "sync/source_control.h"

#include <algorithm>
#include <thread>

#include "base/each_of.h"
#include "base/log.h"
#include "postgres/catalog/publication.h"
#include "postgres/client/refused.h"

namespace walferry {
namespace {

using postgres::Connection;
using std::chrono::milliseconds;

class PublicationEditor {
 public:
  PublicationEditor(Connection& source, const SourceSetup& setup)
      : source_(source), setup_(setup) {}

  RefusedEdits run(std::span<const PublicationEdit> edits, bool patient) {
    constexpr std::size_t kTablesAtOnce = 50;
    // Removals come first: while a table that has lost its key is published, its updates fail.
    for (std::span rest = edits; !rest.empty();) {
      const auto alike = [&](const PublicationEdit& edit) {
        return edit.add && edit.inserts == rest.front().inserts;
      };
      const auto run =
          static_cast<std::size_t>(std::ranges::find_if_not(rest, alike) - rest.begin());
      const std::size_t count = std::clamp<std::size_t>(run, 1, kTablesAtOnce);
      edit(rest.first(count), {});
      rest = rest.subspan(count);
    }
    if (!patient || refused_.size() < edits.size()) return refused_;
    const auto locked = std::ranges::find_if(
        edits, [&](const PublicationEdit& edit) { return refused_[edit.table.oid].too_soon; });
    if (locked == edits.end()) return refused_;
    refused_.erase(locked->table.oid);
    edit({locked, 1}, std::chrono::seconds(2));
    if (refused_.size() < edits.size()) return refused_;
    for (auto& [oid, refusal] : refused_) refusal.too_soon = false;
    return refused_;
  }

 private:
  // Several tables are added all or none, so a refusal is narrowed down by halves.
  void edit(std::span<const PublicationEdit> edits, milliseconds patience) {
    const PublicationEdit& first = edits.front();
    const std::string name = first.inserts ? setup_.publications().inserts : setup_.publication();
    const auto names = each_of(edits, [](const auto& edit) { return edit.table.name; });
    try {
      if (first.add) {
        postgres::publish(source_, name, names, patience);
      } else if (postgres::unpublish(source_, name, names[0], patience)) {
        log::warn("{}: {}: unpublished", setup_.source.name, names[0].text());
      }
    } catch (const Error& error) {
      if (source_.broken()) throw;
      if (edits.size() > 1) {
        edit(edits.first(edits.size() / 2), patience);
        edit(edits.subspan(edits.size() / 2), patience);
        return;
      }
      const std::string sql =
          first.add ? postgres::publish_sql(name, names) : postgres::unpublish_sql(name, names[0]);
      refused_[first.table.oid] = {
          fmt::format(
              "cannot {} it: {}{}", first.add ? "publish" : "unpublish", error.what(),
              first.allowed ? "" : "; have a role that owns it and the publication run: " + sql),
          postgres::code_of(error) == postgres::sqlstate::kLockNotAvailable};
    }
  }

  Connection& source_;
  const SourceSetup& setup_;
  RefusedEdits refused_;
};

class PostgresSource final : public SourceControl {
  template <typename Use>
  auto control(const Use& use) {
    return control_.with([&](const auto& connection) { return use(*connection); });
  }

 public:
  PostgresSource(SourceAccess access, std::unique_ptr<Connection> control)
      : access_(std::move(access)), control_(std::move(control)) {}

  Observation observe(const Inquiry& inquiry) override {
    // A transaction's DDL shows only once it is visible. Not waiting longer costs a reload at most.
    const auto visible = [&](Connection& source) {
      return postgres::are_visible(source, inquiry.xids);
    };
    for (const auto deadline = Clock::now() + std::chrono::seconds(1);
         !inquiry.xids.empty() && !control(visible) && Clock::now() < deadline;) {
      std::this_thread::sleep_for(milliseconds(2));
    }
    Observation seen{inquiry.catalog};
    if ((inquiry.questions & kWriters) != 0 && access_.standby) {
      seen.open_transactions = control(postgres::open_transactions);
    } else if ((inquiry.questions & kWriters) != 0) {
      seen.writers = control(postgres::open_writers);
    }
    control([&](Connection& source) {
      if (seen.catalog && postgres::catalog_stamp(source, *seen.catalog) == seen.catalog->stamp) {
        return;
      }
      seen.catalog = std::make_shared<postgres::Catalog>(postgres::read_catalog(
          source, access_.setup.publications(), inquiry.publication,
          [&](const postgres::Catalog& catalog) { return choose_tables(access_.setup, catalog); }));
    });
    if (!inquiry.counted.empty()) {
      seen.counts = std::make_shared<postgres::WriteCounts>(control([&](Connection& source) {
        return postgres::read_write_counts(source, inquiry.counted);
      }));
    }
    if ((inquiry.questions & kPosition) == 0) return seen;
    control([&](Connection& source) {
      const bool above_all = (inquiry.questions & kNewPosition) != 0;
      const bool timed = (inquiry.questions & kTime) != 0;
      if (timed) seen.before_position = postgres::present_moment(source);
      seen.position = position(source, above_all);
      if (timed) seen.after_position = postgres::present_moment(source);
    });
    return seen;
  }

  RefusedEdits edit_publication(const std::vector<PublicationEdit>& edits, bool patient) override {
    const auto run = [&](Connection& source) {
      return PublicationEditor(source, access_.setup).run(edits, patient);
    };
    return patient ? access_.link->pool.use(run) : control(run);
  }

  void require_lease() override {
    control([&, asked = Clock::now()](Connection& source) {
      // Callers that have queued for the connection share the first check that began after them.
      if (lease_seen_ > asked) return;
      const auto began = Clock::now();
      if (!postgres::holds_lock(source, access_.lease_holder, access_.setup.slot())) {
        fail(Fault::kTransient, "lost the connection that makes this the active process");
      }
      lease_seen_ = began;
    });
  }

  void secure(Lsn position) override {
    control([&](Connection& source) {
      if (source.log_is_remote() && position > secured_) {
        secured_ = postgres::durable_position(source);
      }
    });
  }

  std::shared_ptr<const postgres::Snapshot> export_snapshot(
      postgres::CopyRequest& request) override {
    struct Holder {
      explicit Holder(const postgres::Endpoint& endpoint) : connection(endpoint) {}
      Connection connection;
      postgres::Snapshot snapshot;
    };
    const auto holder = std::make_shared<Holder>(access_.link->pool.endpoint());
    request.snapshot = postgres::export_snapshot(holder->connection);
    holder->snapshot = postgres::read_snapshot(holder->connection);
    return {holder, &holder->snapshot};
  }

  std::optional<postgres::Extent> measure(const postgres::CopyRequest& request,
                                          postgres::Oid leaf) override {
    return access_.link->pool.use([&](Connection& source) {
      return postgres::measure(source, request, leaf, access_.rows_per_range);
    });
  }

  std::optional<Checksum> copy_range(const postgres::CopyRequest& request,
                                     const postgres::Extent& extent, std::uint64_t index,
                                     const postgres::RangeSink& sink) override {
    return access_.link->pool.use([&](Connection& source) {
      return postgres::copy_range(source, request, extent, index, access_.spool_space, sink);
    });
  }

  Checksum sum_rows(const postgres::CopyRequest& request) override {
    return access_.link->pool.use([&](Connection& source) {
      return postgres::sum_rows(source, request, access_.rows_per_range);
    });
  }

  std::vector<std::size_t> keys_in_partition(const postgres::LookupRequest& request,
                                             const RowBatch& keys) override {
    return access_.link->pool.use(
        [&](Connection& source) { return postgres::keys_in_partition(source, request, keys); });
  }

  std::vector<std::size_t> keys_present(const postgres::LookupRequest& request,
                                        const RowBatch& keys) override {
    std::vector<std::size_t> places;
    for (std::size_t first = 0; first < keys.rows();) {
      const postgres::FoundRows found = postgres::look_up(access_.link->pool, request, keys, first);
      // The copy of a table that is dropped keeps its rows.
      if (found.table_dropped && request.source.leaf == 0) fail(Fault::kRejected, "it is gone");
      places.insert(places.end(), found.places.begin(), found.places.end());
      first = found.end;
    }
    access_.link->has_read(access_.link->pool.use(
        [](Connection& source) { return postgres::durable_position(source); }));
    return places;
  }

 private:
  [[nodiscard]] Lsn position(Connection& source, bool above_all) {
    if (access_.setup.streams()) {
      return postgres::durable_position(source, above_all ? postgres::log_end(source) : 0);
    }
    // With no stream, a position only ranks loads. One that stands still spares each new table's
    // view a second floor.
    if (above_all || last_position_ == 0) {
      last_position_ = postgres::durable_position(source, last_position_);
    }
    return last_position_;
  }

  const SourceAccess access_;
  Guarded<std::unique_ptr<Connection>> control_;
  // These are under the control connection's lock. The first is when the last check that passed
  // began.
  Clock::time_point lease_seen_;
  Lsn last_position_ = 0;
  Lsn secured_ = 0;
};

}  // namespace

std::shared_ptr<SourceControl> control_source(SourceAccess access,
                                              std::unique_ptr<Connection> control) {
  access.link->decodes_text = control->charset() != nullptr;
  return std::make_shared<PostgresSource>(std::move(access), std::move(control));
}

}  // namespace walferry
