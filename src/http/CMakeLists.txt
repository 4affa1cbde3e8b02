find_package(CURL REQUIRED)
walferry_stage(http walferry_config)
target_link_libraries(walferry_http PRIVATE CURL::libcurl)
