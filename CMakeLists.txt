cmake_minimum_required(VERSION 3.25)
project(walferry VERSION 0.1.0 LANGUAGES CXX)

option(WALFERRY_TESTS "Build the unit tests" ON)
option(WALFERRY_BIGQUERY "Build the BigQuery destination, which needs gRPC" ON)
option(WALFERRY_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

include(cmake/Stage.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# Lowest first.
foreach(stage base model config http destination postgres clickhouse bigquery
              state status plan write recovery stream load sync observe check pipeline admin verify
              erase adopt cli)
  if(WALFERRY_BIGQUERY OR NOT stage STREQUAL bigquery)
    add_subdirectory(src/${stage})
  endif()
endforeach()

if(WALFERRY_TESTS)
  include(cmake/Fuzz.cmake)
endif()
