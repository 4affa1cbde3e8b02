#include "clickhouse/encoding/pipe_forms.h"

#include <gtest/gtest.h>

#include <string>
#include <tuple>
#include <vector>

namespace walferry::clickhouse {
namespace {

TEST(PipeForms, TextTakesThePipesFormOnce) {
  const std::string deep = std::string(300, '[') + " " + std::string(300, ']');
  const std::vector<std::tuple<PipeForm, std::string, std::string>> cases = {
      {PipeForm::kJson, R"( {"b": 1, "a": [10, 2.50, 3.0, 1.0e10, {}], "b": "x\"&"} )",
       R"({"a":[10,2.5,3,1.0e10,{}],"b":"x\"\u0026"})"},
      {PipeForm::kJson, "123456789012345678901234567890", "123456789012345678901234567890"},
      {PipeForm::kJson, "{not json", "{not json"},
      {PipeForm::kJson, "", ""},
      {PipeForm::kJson, deep, deep},
      {PipeForm::kInterval, "00:00:00", R"({"valid":true})"},
      {PipeForm::kInterval, "-1 years -2 mons -00:01:00.05",
       R"({"minutes":-1,"seconds":-0.05,"months":-2,"years":-1,"valid":true})"},
      {PipeForm::kInterval, "100:00:30", R"({"hours":100,"seconds":30,"valid":true})"},
      {PipeForm::kHstore, R"("b"=>NULL, "a"=>"1")", R"({"a":"1","b":null})"},
      {PipeForm::kPoint, "(-1.5,2e3)", "POINT(-1.500000 2000.000000)"},
      {PipeForm::kPoint, "(,", "(,"},
  };
  for (const auto& [form, text, expected] : cases) {
    EXPECT_EQ(in_pipe_form(form, text), expected);
    EXPECT_EQ(in_pipe_form(form, expected), expected);
  }
}

}  // namespace
}  // namespace walferry::clickhouse
