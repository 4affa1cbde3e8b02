set(WALFERRY_GOOGLEAPIS "" CACHE PATH "A googleapis checkout; empty fetches the pinned definitions")
include(${PROJECT_SOURCE_DIR}/cmake/Googleapis.cmake)

find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++ protobuf absl_strings)
find_program(PROTOC protoc REQUIRED)

# storage.proto and what it imports. Only messages are generated: gRPC's generic stub makes the
# one call that is needed.
set(storage google/cloud/bigquery/storage/v1)
set(protos
  ${storage}/arrow ${storage}/avro ${storage}/protobuf ${storage}/storage ${storage}/stream
  ${storage}/table google/api/annotations google/api/client google/api/field_behavior
  google/api/http google/api/launch_stage google/api/resource google/rpc/status)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
list(TRANSFORM protos REPLACE ".+" "${googleapis}/\\0.proto" OUTPUT_VARIABLE inputs)
list(TRANSFORM protos REPLACE ".+" "${generated}/\\0.pb.cc" OUTPUT_VARIABLE outputs)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${outputs} DEPENDS ${inputs}
  COMMAND ${PROTOC} -I${googleapis} --cpp_out=${generated} ${inputs} VERBATIM)
add_library(walferry_googleapis STATIC ${outputs})
target_include_directories(walferry_googleapis SYSTEM PUBLIC ${generated})
target_link_libraries(walferry_googleapis PUBLIC PkgConfig::GRPC)
# Generated files reuse each other's private names.
set_target_properties(walferry_googleapis PROPERTIES UNITY_BUILD OFF)
# Rows are encoded elsewhere, so optimizing this would only slow the build.
target_compile_options(walferry_googleapis PRIVATE -O0 -g0 -w)

walferry_stage(bigquery walferry_destination walferry_http)
target_link_libraries(walferry_bigquery PRIVATE
  walferry_googleapis OpenSSL::Crypto nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(walferry_bigquery INTERFACE WALFERRY_BIGQUERY)
