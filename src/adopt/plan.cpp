// Which of a pipe's tables and slots the configuration's tables have.

#include <fmt/format.h>

#include <algorithm>

#include "admin/offline.h"
#include "adopt/adoption.h"
#include "base/each_of.h"
#include "base/error.h"
#include "check/preflight.h"
#include "config/naming.h"
#include "model/column_diff.h"
#include "postgres/client/sql.h"

namespace walferry::adopt {
namespace {

// A pipe named m has the slot peerflow_slot_m, and the publication peerflow_pub_m unless the user
// gave it another. Then nothing says which tables it has.
std::vector<std::string> find_pipe_slots(postgres::Connection& source,
                                         const std::vector<postgres::Oid>& tables,
                                         const std::vector<std::string>& named) {
  postgres::ArrayText names;
  for (const std::string& name : named) names.add(name);
  const postgres::Result rows = source.query(R"(
    SELECT slot_name FROM pg_replication_slots
      LEFT JOIN pg_publication p ON pubname = 'peerflow_pub_' || substr(slot_name, 15)
    WHERE database = current_database() AND CASE WHEN $2::text[] <> '{}' THEN slot_name = ANY ($2)
      ELSE starts_with(slot_name, 'peerflow_slot_') AND (p.oid IS NULL OR puballtables OR EXISTS (
        SELECT FROM pg_publication_tables t
          JOIN pg_namespace n ON nspname = schemaname
          JOIN pg_class c ON relnamespace = n.oid AND relname = tablename
        WHERE t.pubname = p.pubname AND coalesce(pg_partition_root(c.oid), c.oid)::oid = ANY ($1::oid[])))
      END
    ORDER BY 1)",
                                             {postgres::number_array(tables), names.text()});
  std::vector<std::string> slots;
  for (const postgres::Row& row : rows) slots.push_back(row.text(0));
  return slots;
}

class Planner {
 public:
  Planner(const Config& config, Destination& destination, PipeTables& pipes)
      : config_(config), destination_(destination), pipes_(pipes) {}

  SourceAdoption plan_source(const SourceConfig& source, const std::vector<std::string>& slots) {
    SourceAdoption adoption{SourceSetup::of(config_, source)};
    const SourceRecord record = admin::read_record(destination_, adoption.setup);
    postgres::Connection connection(source_endpoint(adoption.setup, config_.stream.timeout));
    std::vector<postgres::Oid> oids;
    for (const auto& [key, desired] :
         admin::read_selection(connection, adoption.setup, record).desired) {
      if (desired.spec.history != 0 || key.record_source) continue;
      const auto known = record.tables.find(key);
      try {
        if (add(desired, known == record.tables.end() ? nullptr : &known->second, adoption)) {
          oids.push_back(desired.shape.oid);
        }
      } catch (const Error& error) {
        if (error.fault() != Fault::kConfig) throw;
        problems_.push_back(
            fmt::format("{} {}: {}", source.name, desired.source_table.text(), error.what()));
      }
    }
    if (!oids.empty()) adoption.pipe_slots = find_pipe_slots(connection, oids, slots);
    return adoption;
  }

  void require_no_problem() const {
    if (!problems_.empty()) fail(Fault::kConfig, "{}", fmt::join(problems_, "\n"));
  }

  [[noreturn]] void refuse_all() const {
    const auto names = each_of(present_, &TableName::text);
    fail(Fault::kConfig, "no table that is selected has a pipe's table as its destination; {}",
         names.empty() ? "the destination has none, or this user may not see them"
                       : fmt::format("set `database` and `name` so that they lead to {}",
                                     fmt::join(names, ", ")));
  }

 private:
  // Gives whether the table is, or was, a pipe's.
  bool add(const DesiredTable& desired, const TableRecord* record, SourceAdoption& adoption) {
    const PipeTables::Standing standing = pipes_.standing(desired.spec);
    if (standing == PipeTables::Standing::kNone) {
      if (record != nullptr) return false;
      require_no_namesake(desired);
      adoption.others.push_back(desired.source_table);
      return false;
    }
    if (standing == PipeTables::Standing::kAdopted && record != nullptr && record->loaded) {
      ++adoption.done;
      return true;
    }
    if (!adoption.setup.streams())
      fail(Fault::kConfig, "adopt streams; remove mode = \"load_only\"");
    if (desired.spec.keyless() || desired.spec.has_child_column()) {
      fail(Fault::kConfig,
           "it has no key, or has inheritance children, so the pipe's rows cannot be matched with "
           "its own; give it another `name`, and walferry loads it anew");
    }
    TableAdoption table{desired.source_table, desired.spec};
    if (standing == PipeTables::Standing::kPipes) {
      table.takeover = pipes_.plan(desired.spec);
      require_all_copied(desired, table_settings(adoption.setup.source, desired.source_table));
    }
    adoption.tables.push_back(std::move(table));
    return true;
  }

  // Loading it beside the pipe's table would pass for a success.
  void require_no_namesake(const DesiredTable& desired) const {
    const auto& [schema, name] = desired.source_table;
    for (const TableName& table : present_) {
      if (table.table != name && table.table != schema + "_" + name) continue;
      fail(Fault::kConfig,
           "it would be copied to {}, but a pipe has {}. To adopt that, add database = \"{}\" and "
           "name = \"{}\" under [table.'{}']; otherwise list the table in exclude_tables for now",
           desired.spec.name.text(), table.text(), table.space, table.table,
           TablePattern::of(desired.source_table).text());
    }
  }

  // Otherwise the pipe's values would stay, where nothing later removes them or keeps them current.
  void require_all_copied(const DesiredTable& desired, const TableConfig& settings) const {
    const std::vector<std::string> further = pipes_.further_columns(desired.spec);
    for (const Layout::Attribute& column : desired.shape.layout.attributes) {
      const Column* copied = with_id(desired.spec.columns, column.id);
      const auto renamed = settings.column_names.find(column.name);
      const std::string& name =
          renamed == settings.column_names.end() ? column.name : renamed->second;
      if (copied != nullptr ? copied->hashed.empty() : std::ranges::count(further, name) == 0)
        continue;
      const bool withheld = copied != nullptr || desired.shape.excluded.contains(column.id);
      fail(Fault::kConfig, "the pipe has copied the column {}, which {}", column.name,
           withheld ? "is excluded or hashed; adopt the table first, then add that setting, which "
                      "removes what is stored, and drop the pipe's own table, `..._before_walferry`"
                    : "the role may not select; grant that");
    }
  }

  const Config& config_;
  Destination& destination_;
  PipeTables& pipes_;
  const std::vector<TableName> present_ = pipes_.list();
  std::vector<std::string> problems_;
};

}  // namespace

Adoption plan(const Config& config, Destination& destination, PipeTables& pipes,
              const std::vector<std::string>& pipe_slots) {
  // Before any table changes hands, since only a source that can be streamed takes it further.
  require_fit(preflight(config, nullptr, Occasion::kCheck));
  Planner planner(config, destination, pipes);
  Adoption adoption = each_of(config.sources, [&](const SourceConfig& source) {
    return planner.plan_source(source, pipe_slots);
  });
  planner.require_no_problem();
  const auto has_none = [](const SourceAdoption& source) {
    return source.tables.empty() && source.done == 0;
  };
  if (std::ranges::all_of(adoption, has_none)) planner.refuse_all();
  for (const std::string& slot : pipe_slots) {
    const auto has_it = [&](const SourceAdoption& source) {
      return std::ranges::count(source.pipe_slots, slot) != 0;
    };
    if (std::ranges::any_of(adoption, has_it)) continue;
    fail(Fault::kConfig, "no source has the slot {}; see pg_replication_slots", slot);
  }
  return adoption;
}

}  // namespace walferry::adopt
