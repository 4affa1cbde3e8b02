find_package(CURL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(PostgreSQL REQUIRED)
pkg_check_modules(TOMLPLUSPLUS REQUIRED IMPORTED_TARGET tomlplusplus)
walferry_stage(config walferry_model)
target_link_libraries(walferry_config
  PRIVATE CURL::libcurl PkgConfig::TOMLPLUSPLUS PostgreSQL::PostgreSQL)
