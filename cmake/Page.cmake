# Sets `page_source` to a C++ file that holds web/ and the chart library.

set(WALFERRY_UPLOT "" CACHE PATH "An unpacked uPlot package, in place of fetching it")
set(uplot ${WALFERRY_UPLOT})
if(NOT uplot)
  set(uplot "$ENV{XDG_CACHE_HOME}")
  if(NOT uplot)
    set(uplot $ENV{HOME}/.cache)
  endif()
  string(APPEND uplot /walferry/uplot-1.6.32)
endif()
if(NOT WALFERRY_UPLOT AND NOT EXISTS ${uplot})
  execute_process(
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/fetch-npm uplot@1.6.32
      sha512-KIMVnG68zvu5XXUbC4LQEPnhwOxBuLyW1AHtpm6IKTXImkbLgkMy+jabjLgSLMasNuGGzQm/ep3tOkyTxpiQIw==
      ${uplot} LICENSE dist/uPlot.iife.min.js dist/uPlot.min.css)
endif()
if(NOT EXISTS ${uplot}/dist/uPlot.iife.min.js)
  message(FATAL_ERROR "uPlot is not in ${uplot}. Install npm so that it can be fetched, or "
    "configure with -DWALFERRY_UPLOT=<the unpacked package>.")
endif()
set(WALFERRY_UPLOT_LICENSE ${uplot}/LICENSE CACHE INTERNAL "")

file(GLOB page_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/web/*.*)
list(APPEND page_files ${uplot}/dist/uPlot.iife.min.js ${uplot}/dist/uPlot.min.css)
set(page_source ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
add_custom_command(
  OUTPUT ${page_source}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=${page_source}
    -P ${CMAKE_CURRENT_LIST_DIR}/EmbedFiles.cmake
  DEPENDS ${page_files} ${CMAKE_CURRENT_LIST_DIR}/EmbedFiles.cmake
  VERBATIM)
