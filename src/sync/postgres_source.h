#pragma once

#include <memory>

#include "base/guarded.h"
#include "plan/selection.h"
#include "sync/source_control.h"

namespace walferry {

// A real source. Whatever may wait for a table's lock has a connection from the link's pool, and
// all else takes turns on the control connection.
class PostgresSource final : public SourceControl {
 public:
  struct Settings {
    SourceSetup setup;
    std::size_t rows_per_range = 0;
    // The server process whose advisory lock is the lease.
    int lease_holder = 0;
    bool standby = false;
  };

  PostgresSource(Settings settings, std::unique_ptr<postgres::Connection> control,
                 std::shared_ptr<SourceLink> link, SpoolSpace& spool_space);

  Observation observe(const Inquiry& inquiry) override;
  RefusedEdits edit_publication(const std::vector<PublicationEdit>& edits, bool patient) override;
  void require_lease() override;

  std::shared_ptr<void> export_snapshot(postgres::CopyRequest& request) override;
  std::optional<postgres::Extent> measure(const postgres::CopyRequest& request,
                                          postgres::Oid leaf) override;
  std::optional<postgres::Checksum> copy_range(const postgres::CopyRequest& request,
                                               const postgres::Extent& extent, std::uint64_t index,
                                               const postgres::RangeSink& sink) override;
  postgres::Checksum polled_checksum(const postgres::CopyRequest& request) override;
  std::vector<std::size_t> keys_in_partition(const postgres::LookupRequest& request,
                                             const RowBatch& keys) override;
  std::vector<std::size_t> keys_present(const postgres::LookupRequest& request,
                                        const RowBatch& keys) override;

 private:
  template <typename Use>
  auto control(const Use& use) {
    return control_.with([&](const auto& connection) { return use(*connection); });
  }
  template <typename Use>
  auto pooled(const Use& use) {
    std::invoke_result_t<Use, postgres::Connection&> result{};
    link_->pool.use([&](postgres::Connection& source) { result = use(source); });
    return result;
  }

  const Settings settings_;
  const std::shared_ptr<SourceLink> link_;
  SpoolSpace& spool_space_;
  Guarded<std::unique_ptr<postgres::Connection>> control_;
  // When the last check that passed began. Under the control connection's lock.
  Clock::time_point lease_seen_;
};

}  // namespace walferry
