find_package(CLI11 REQUIRED)
walferry_stage(cli walferry_config walferry_observe)
target_link_libraries(walferry_cli PRIVATE CLI11::CLI11 ${CMAKE_DL_LIBS})
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS WALFERRY_VERSION="${PROJECT_VERSION}")
if(TARGET walferry_pipeline AND TARGET walferry_clickhouse)
  target_link_libraries(walferry_cli PUBLIC walferry_pipeline walferry_clickhouse)
  set_property(SOURCE command_line.cpp APPEND PROPERTY COMPILE_DEFINITIONS WALFERRY_RUN)
endif()
if(TARGET walferry_bigquery)
  target_link_libraries(walferry_cli PRIVATE walferry_bigquery)
  set_source_files_properties(destination_handle.cpp PROPERTIES
    COMPILE_DEFINITIONS WALFERRY_BIGQUERY)
endif()

add_executable(walferry main.cpp)
target_link_libraries(walferry PRIVATE walferry_cli)
set_target_properties(walferry PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
