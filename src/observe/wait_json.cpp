#include "observe/wait_json.h"

#include "base/error.h"
#include "observe/json.h"

namespace walferry::observe {
namespace {

Json write_awaited(const WaitProgress::Table& table) {
  return {{"names",
           list_of(table.names,
                   [](const TableName& name) { return Json::array({name.space, name.table}); })},
          {"history", table.history},
          {"copied", table.copied},
          {"behind", or_null(table.behind)},
          {"error", or_null(table.error)}};
}

Json write_progress(const WaitProgress& progress) {
  return {{"ticket", or_null(progress.ticket)},
          {"behind", or_null(progress.behind)},
          {"error", or_null(progress.error)},
          {"streams", progress.streams},
          {"tables", list_of(progress.tables, write_awaited)},
          {"not_copied", or_null(progress.not_copied)},
          {"sources", progress.sources}};
}

WaitProgress read_progress(const Json& json) {
  WaitProgress progress{.ticket = text_at(json, "ticket"),
                        .behind = text_at(json, "behind"),
                        .error = text_at(json, "error"),
                        .streams = json.at("streams"),
                        .not_copied = text_at(json, "not_copied")};
  json.at("sources").get_to(progress.sources);
  for (const Json& entry : json.at("tables")) {
    WaitProgress::Table table{.history = entry.at("history"),
                              .copied = entry.at("copied"),
                              .behind = text_at(entry, "behind"),
                              .error = text_at(entry, "error")};
    for (const Json& name : entry.at("names")) table.names.push_back({name.at(0), name.at(1)});
    progress.tables.push_back(std::move(table));
  }
  return progress;
}

auto read_answer(std::string_view text, const auto& take) {
  try {
    return take(Json::parse(text));
  } catch (const Json::exception&) {
    fail(Fault::kTransient, "the answer to a wait is not walferry's");
  }
}

}  // namespace

std::string wait_request_to_json(const WaitRequest& request) {
  return dump({{"source", request.source},
               {"ticket", request.ticket},
               {"tables",
                list_of(request.tables, [](const TablePattern& table) { return table.text(); })}});
}

WaitRequest wait_request_from_json(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    WaitRequest request{.source = json.at("source"),
                        .ticket = json.contains("ticket") ? text_at(json, "ticket") : ""};
    for (const std::string& table : json.value("tables", std::vector<std::string>())) {
      request.tables.push_back(TablePattern::parse(table));
    }
    return request;
  } catch (const Json::exception&) {
    fail(Fault::kConfig,
         R"(send {{"source": "jp", "tables": ["app.*"]}}, and later the answer's "ticket" too)");
  }
}

std::string progress_to_json(const WaitProgress& progress) {
  return dump(write_progress(progress));
}

WaitProgress progress_from_json(std::string_view text) {
  return read_answer(text, read_progress);
}

std::string answers_to_json(const std::map<std::string, WaitProgress>& answers) {
  Json json = Json::object();
  for (const auto& [name, progress] : answers) json[name] = write_progress(progress);
  return dump(json);
}

std::map<std::string, WaitProgress> answers_from_json(std::string_view text) {
  return read_answer(text, [](const Json& json) {
    std::map<std::string, WaitProgress> answers;
    for (const auto& entry : json.items()) answers[entry.key()] = read_progress(entry.value());
    return answers;
  });
}

}  // namespace walferry::observe
