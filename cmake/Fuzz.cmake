# Makes a program from each tests/fuzz/*_fuzzer.cpp, and the target `fuzzers` for them all. It takes
# Clang and the flags in mk/fuzz.mk to build them; in other builds they are there for the linter.
add_custom_target(fuzzers)
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/fuzz/*_fuzzer.cpp)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE walferry_clickhouse walferry_postgres)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
