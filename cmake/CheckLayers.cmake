# A script: fails if one of FILES includes a header of a stage that is not in ALLOWED, and
# otherwise touches OUTPUT.
cmake_policy(VERSION 3.25)
foreach(file ${FILES})
  file(STRINGS ${file} stages REGEX "^#include \"[a-z]+/")
  list(TRANSFORM stages REPLACE "^#include \"([a-z]+)/.*" "\\1")
  foreach(stage ${stages})
    if(NOT stage IN_LIST ALLOWED AND IS_DIRECTORY ${CMAKE_CURRENT_LIST_DIR}/../src/${stage})
      message(FATAL_ERROR "${file} includes a header of src/${stage}, which is not below its own "
                          "stage. See the stages in docs/architecture.md.")
    endif()
  endforeach()
endforeach()
file(TOUCH ${OUTPUT})
