# Makes a program from each tests/fuzz/*_fuzzer.cpp, and the target `fuzzers` for them all. It takes
# Clang and the flags in mk/fuzz.mk to build them; in other builds they are there for the linter.
add_custom_target(fuzzers)
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/fuzz/*_fuzzer.cpp)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  # It links to the stages whose headers it includes.
  file(STRINGS ${source} stages REGEX "^#include \"[a-z]+/")
  list(TRANSFORM stages REPLACE "^#include \"([a-z]+)/.*" "walferry_\\1")
  target_link_libraries(${name} PRIVATE ${stages})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
