find_package(PkgConfig REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
walferry_stage(observe walferry_http walferry_status PkgConfig::PROMETHEUS)
target_link_libraries(walferry_observe
  PRIVATE PkgConfig::HTTPLIB OpenSSL::Crypto nlohmann_json::nlohmann_json)

include(${PROJECT_SOURCE_DIR}/cmake/Page.cmake)
target_sources(walferry_observe PRIVATE ${page_source})
