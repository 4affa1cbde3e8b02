find_package(CLI11 REQUIRED)
# Its header is included only where it is built.
set_property(GLOBAL APPEND PROPERTY stages_in_walferry_clickhouse bigquery)
walferry_stage(cli walferry_clickhouse walferry_erase walferry_adopt)
target_link_libraries(walferry_cli PRIVATE ${CMAKE_DL_LIBS})
if(TARGET walferry_bigquery)
  target_link_libraries(walferry_cli PRIVATE walferry_bigquery)
  set_source_files_properties(destination_handle.cpp PROPERTIES
    COMPILE_DEFINITIONS WALFERRY_BIGQUERY)
endif()

add_executable(walferry main.cpp)
target_link_libraries(walferry PRIVATE walferry_cli CLI11::CLI11)
target_compile_definitions(walferry PRIVATE WALFERRY_VERSION="${PROJECT_VERSION}")
set_target_properties(walferry PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(${PROJECT_SOURCE_DIR}/cmake/Install.cmake)
