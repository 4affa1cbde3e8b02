find_package(spdlog REQUIRED)
walferry_stage(base fmt::fmt Threads::Threads)
target_link_libraries(walferry_base PRIVATE spdlog::spdlog nlohmann_json::nlohmann_json)
