walferry_stage(model walferry_base nlohmann_json::nlohmann_json)
