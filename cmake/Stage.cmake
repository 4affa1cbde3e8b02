find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # A base directory lets checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

add_library(walferry_options INTERFACE)
target_include_directories(walferry_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(walferry_options INTERFACE
  -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers
  # GCC 12 reports overlaps inside std::string that cannot happen.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
  $<$<BOOL:${WALFERRY_WERROR}>:-Werror>)

if(WALFERRY_TESTS)
  find_package(GTest REQUIRED)
  enable_testing()
  add_custom_target(unit_tests)
endif()

# Makes the library walferry_<name> from the current folder's sources, and the program
# <name>_test from tests/unit/<name>. The further arguments are what the library links to. The build
# fails if a source includes a header of a stage that is not among those, or below them.
function(walferry_stage name)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cpp *.h)
  set(allowed ${name})
  foreach(library ${ARGN})
    get_property(below GLOBAL PROPERTY stages_in_${library})
    list(APPEND allowed ${below})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_property(GLOBAL PROPERTY stages_in_walferry_${name} ${allowed})
  set(checked ${CMAKE_CURRENT_BINARY_DIR}/layers_checked)
  add_custom_command(OUTPUT ${checked} DEPENDS ${files} VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DALLOWED=${allowed}" -DOUTPUT=${checked}
            -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake)

  list(FILTER files EXCLUDE REGEX "/main\\.cpp$|\\.h$")
  add_library(walferry_${name} STATIC ${files})
  # As a target of its own, the check does not make one stage's objects wait for another's library.
  add_custom_target(${name}_layers DEPENDS ${checked})
  add_dependencies(walferry_${name} ${name}_layers)
  set_target_properties(walferry_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(walferry_${name} PUBLIC walferry_options ${ARGN})

  file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/unit/${name}/*.cpp)
  if(WALFERRY_TESTS AND tests)
    add_executable(${name}_test EXCLUDE_FROM_ALL ${tests})
    target_link_libraries(${name}_test PRIVATE walferry_${name} GTest::gmock GTest::gtest_main)
    # Every assertion holds __FILE__, which would keep ccache from serving another checkout.
    target_compile_options(${name}_test PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
    set_target_properties(${name}_test PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND ${name}_test)
    add_dependencies(unit_tests ${name}_test)
  endif()
endfunction()
