find_package(utf8cpp REQUIRED)
walferry_stage(model walferry_base utf8cpp nlohmann_json::nlohmann_json)
