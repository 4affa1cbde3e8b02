#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>

#include "bigquery/client/api.h"
#include "config/url.h"
#include "model/schema.h"

// Requests on what a project has. Include this only from .cpp files.
namespace walferry::bigquery {

[[nodiscard]] inline std::string dataset_path(const std::string& dataset) {
  return "/datasets/" + percent_encode(dataset);
}

[[nodiscard]] inline std::string table_path(const TableName& name) {
  return dataset_path(name.space) + "/tables/" + percent_encode(name.table);
}

// With an etag, it is answered kStale if the resource has another.
[[nodiscard]] inline HttpRequest rest_request(const char* method, std::string path,
                                              const nlohmann::json& body = nullptr,
                                              const std::string& etag = "") {
  HttpRequest request{method, std::move(path), {}, body.is_null() ? "" : to_text(body)};
  if (!etag.empty()) request.headers.push_back("If-Match: " + etag);
  return request;
}

// The role that has every permission on a dataset and its tables, as the `need` of Api::call.
[[nodiscard]] inline std::string ownership_of(const std::string& dataset, std::string_view why) {
  return fmt::format("roles/bigquery.dataOwner on the dataset {}, {}", dataset, why);
}

// Gives `visit` each entry of a list that comes in pages. False if walferry may not read it.
[[nodiscard]] bool visit_list(Api& api, const std::string& subject, const std::string& path,
                              const char* entries, const auto& visit) {
  for (std::string token;;) {
    const std::string page = token.empty() ? "" : "?pageToken=" + percent_encode(token);
    const HttpReply reply =
        api.call(subject, rest_request("GET", path + page), {kForbidden, kNotFound});
    if (!reply.ok()) return reply.status == kNotFound;
    token = read_reply(reply, [&](const nlohmann::json& body) {
      for (const nlohmann::json& entry : body.value(entries, nlohmann::json::array())) visit(entry);
      return body.value("nextPageToken", "");
    });
    if (token.empty()) return true;
  }
}

}  // namespace walferry::bigquery
