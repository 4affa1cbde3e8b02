#include "clickhouse/pipe/takeover.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/each_of.h"
#include "base/error.h"
#include "clickhouse/client/access.h"
#include "clickhouse/client/sql.h"
#include "clickhouse/ddl/additions.h"
#include "clickhouse/ddl/storage.h"
#include "clickhouse/pipe/successor.h"
#include "model/values.h"

namespace walferry::clickhouse::pipe {
namespace {

constexpr std::string_view kAsideSuffix = "_before_walferry";

TableName aside_name(const TableName& table) {
  return {table.space, fmt::format("{}{}", table.table, kAsideSuffix)};
}

std::string working_prefix(const TableName& table) {
  return "_walferry_adopt_" + fingerprint(table.table) + "_";
}

// An exchange that lands twice would swap back. So the successor has a name that is used only once,
// and a later try takes that name away first.
TableName working_name(const TableName& table) {
  return {table.space, working_prefix(table) + random_id()};
}

class Takeover final : public PipeTables {
 public:
  Takeover(Cluster& cluster, const DestinationConfig& config)
      : cluster_(cluster), config_(config) {}

  std::vector<TableName> list() override {
    const std::vector<Row> rows = server().select(fmt::format(
        "SELECT database, table FROM system.columns WHERE name = {} AND comment != {} AND NOT "
        "endsWith(table, {}) AND NOT startsWith(table, '_walferry_') ORDER BY database, table",
        literal(kPipeVersion), literal(kOurColumn), literal(kAsideSuffix)));
    return each_of(rows, [](const Row& row) { return TableName{row.at(0), row.at(1)}; });
  }

  Standing standing(const TableSpec& spec) override {
    const Objects objects = look(spec);
    const Object* table = objects.find(spec.name);
    if (table == nullptr) return Standing::kNone;
    if (!table->marker.pipe.empty() && table->marker.owner == spec.owner) return Standing::kAdopted;
    const bool pipes = table->marker.role == Role::kForeign && is_pipes(table->columns);
    return pipes ? Standing::kPipes : Standing::kNone;
  }

  std::vector<std::string> further_columns(const TableSpec& spec) override {
    return Successor(pipe_typed(spec), read(spec), cluster_.features()).further_columns();
  }

  Plan plan(const TableSpec& wanted) override {
    check_access(cluster_, config_, wanted);
    const TableSpec spec = pipe_typed(wanted);
    const PipeTable table = read(spec);
    const Successor successor(spec, table, cluster_.features());
    const TableName working = working_name(spec.name);
    Plan plan{aside_name(spec.name), creation(spec, successor, working), successor.notices()};
    plan.statements.push_back(successor.copy_statement(working, "1"));
    plan.statements.push_back(exchange(spec, working));
    plan.statements.push_back(
        fmt::format("RENAME TABLE {} TO {}", identifier(working), identifier(plan.set_aside_as)));
    return plan;
  }

  void copy(const TableSpec& wanted) override {
    tidy(wanted);
    const TableSpec spec = pipe_typed(wanted);
    const PipeTable table = read(spec);
    const Successor successor(spec, table, cluster_.features());
    Copy& copy = copies_[spec.name] = {working_name(spec.name)};
    run(node(), creation(spec, successor, copy.name));
    carry_additions(node(), table.object, *look(spec).find(copy.name), true);
    copy.began = server().select("SELECT toString(toUnixTimestamp(now()))").at(0).at(0);
    insert(copy.name, successor.copy_statement(copy.name, "1"));
  }

  void take_over(const TableSpec& wanted, Lsn lowest) override {
    const TableSpec spec = pipe_typed(wanted);
    const PipeTable table = read(spec);
    const Successor successor(spec, table, cluster_.features());
    const Copy& copy = copies_.at(spec.name);
    // A row has the time at which its insert began, which may be long before it could be read.
    insert(copy.name, successor.copy_statement(
                          copy.name, fmt::format("{} >= toDateTime({}) - INTERVAL 15 MINUTE",
                                                 identifier(successor.time_column()), copy.began)));
    const std::string versions = pipe_columns(version_base(spec, lowest)).back().fill;
    cluster_.catch_up(copy.name);
    run(node(), {alter_statement(node(), copy.name,
                                 {fmt::format("MODIFY COLUMN {} {}", kPipeVersion, versions)}),
                 exchange(spec, copy.name)});
  }

  void tidy(const TableSpec& spec) override {
    for (const Object& object : look(spec).all) {
      if (!object.name.table.starts_with(working_prefix(spec.name))) continue;
      // Only once no exchange can reach it is it certain which of the two tables it is.
      const TableName fenced = working_name(spec.name);
      rename(node(), object.name, fenced);
      const bool pipes = look_up(server(), {fenced}).all.at(0).marker.role == Role::kForeign;
      pipes ? rename(node(), fenced, aside_name(spec.name)) : drop(node(), fenced);
    }
  }

 private:
  struct Copy {
    TableName name;
    // By the server's clock, in seconds.
    std::string began;
  };

  [[nodiscard]] Server& server() const { return cluster_.entry(); }
  [[nodiscard]] const Node& node() const { return cluster_.nodes().front(); }

  [[nodiscard]] Objects look(const TableSpec& spec) const {
    const Search search{{spec.name, aside_name(spec.name), current_view(spec.name)},
                        working_prefix(spec.name)};
    return look_up_each(server(), {&search, 1}, {.columns = true}).front();
  }

  // Throws unless the table is still the pipe's, and the names beside it are free.
  [[nodiscard]] PipeTable read(const TableSpec& spec) const {
    const Placement placement = cluster_.placement(spec.name.space);
    if (cluster_.sharded() ||
        (placement.replicated() && placement.replication != Replication::kCloud)) {
      fail(Fault::kConfig,
           "{} cannot be adopted on a cluster; give the source's table another `name`, and "
           "walferry loads it anew",
           spec.name.text());
    }
    const Objects objects = look(spec);
    check_derived_names(cluster_, spec.name, objects);
    if (const Object* aside = objects.find(aside_name(spec.name))) refuse_taken(*aside);
    const Object* table = objects.find(spec.name);
    if (table == nullptr || !is_pipes(table->columns)) {
      fail(Fault::kTransient, "{}: it was replaced meanwhile; try again", spec.name.text());
    }
    const Row row = read_properties(server(), spec.name, "engine_full, sorting_key, partition_key");
    return {*table, row.at(0).substr(0, row.at(0).find(')') + 1), row.at(1), row.at(2)};
  }

  [[nodiscard]] std::vector<std::string> creation(const TableSpec& spec, const Successor& successor,
                                                  const TableName& name) const {
    Design design = successor.design();
    design.settings = read_settings(server(), spec.name);
    Marker marker = make_marker(cluster_, spec, design, random_id());
    if (successor.hides_deleted()) marker.pipe = kHidesDeleted;
    return claim_statements(cluster_, node(), name, nullptr, design, marker, true);
  }

  [[nodiscard]] static std::string exchange(const TableSpec& spec, const TableName& successor) {
    return fmt::format("EXCHANGE TABLES {} AND {}", identifier(successor), identifier(spec.name));
  }

  void insert(const TableName& table, const std::string& statement) const {
    cluster_.insert(table.space, [&](Settings settings) {
      server().insert_select(statement, std::move(settings));
    });
  }

  // A pipe's versions are nanoseconds on its clock. Ours go on from there, two for each byte of the
  // source's log. So they also stay below that clock, and a pipe that is resumed outranks them.
  [[nodiscard]] std::uint64_t version_base(const TableSpec& spec, Lsn lowest) const {
    const std::string highest =
        server()
            .select(fmt::format("SELECT toString(greatest(toUInt64(max({})), "
                                "toUInt64(toUnixTimestamp64Nano(now64(9))))) FROM {}",
                                kPipeVersion, identifier(spec.name)),
                    {{"empty_result_for_aggregation_by_empty_set", "0"}})
            .at(0)
            .at(0);
    return values::parse_number<std::uint64_t>(highest).value() + 1 - (2 * lowest);
  }

  Cluster& cluster_;
  const DestinationConfig& config_;
  std::map<TableName, Copy> copies_;
};

}  // namespace

std::unique_ptr<PipeTables> make_takeover(Cluster& cluster, const DestinationConfig& config) {
  return std::make_unique<Takeover>(cluster, config);
}

}  // namespace walferry::clickhouse::pipe
