#pragma once

#include <string>
#include <vector>

#include "clickhouse/ddl/catalog.h"
#include "clickhouse/ddl/design.h"

namespace walferry::clickhouse::pipe {

// A pipe's table, as the server describes it.
struct PipeTable {
  Object object;
  std::string engine;  // With its arguments.
  std::string order;
  std::string partitioning;
};

// The table of walferry's that takes its place. Readers find the same columns in the same order,
// but its rows replace each other by walferry's versions, which no ALTER could bring about. No I/O.
class Successor {
 public:
  // `spec` is pipe_typed. Throws kConfig if the table cannot serve for it.
  Successor(const TableSpec& spec, const PipeTable& table, const Features& features);

  [[nodiscard]] const Design& design() const { return design_; }
  [[nodiscard]] bool hides_deleted() const { return hides_deleted_; }
  [[nodiscard]] const std::vector<std::string>& notices() const { return notices_; }
  [[nodiscard]] const std::vector<std::string>& further_columns() const { return further_; }
  // The pipe's column for when it wrote a row.
  [[nodiscard]] const std::string& time_column() const { return time_; }

  // Takes the pipe's rows that meet `condition`. Their versions are below all of walferry's.
  [[nodiscard]] std::string copy_statement(const TableName& into, std::string_view condition) const;

 private:
  [[noreturn]] void refuse(const std::string& reason) const;
  [[nodiscard]] StoredColumns with_choices_noted(const Features& features);
  void check_engine();
  void check_layout() const;
  void find_pipe_columns();
  void add_column(const StoredColumn& theirs, const StoredColumns& wanted);

  const TableSpec& spec_;
  const PipeTable& table_;
  Design design_;
  bool hides_deleted_ = false;
  std::string time_;
  std::string deleted_;
  std::vector<std::string> copied_;
  std::vector<std::string> further_;
  std::vector<std::string> notices_;
};

}  // namespace walferry::clickhouse::pipe
