# `cmake --install` and the Debian packages. The components are `walferry` and `engine`.

set(docs share/doc/walferry)
install(TARGETS walferry DESTINATION bin COMPONENT walferry)
install(FILES ${PROJECT_SOURCE_DIR}/deploy/systemd/walferry.service
  DESTINATION lib/systemd/system COMPONENT walferry)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${docs} COMPONENT walferry)
install(FILES ${PROJECT_SOURCE_DIR}/deploy/prometheus/alerts.yml
  DESTINATION ${docs} COMPONENT walferry)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${docs} RENAME copyright COMPONENT walferry)
install(FILES ${WALFERRY_UPLOT_LICENSE}
  DESTINATION ${docs} RENAME copyright.uplot COMPONENT walferry)

# The cache is that of whoever configured the build, though root may do the installing.
set(cache "$ENV{XDG_CACHE_HOME}")
if(NOT cache)
  set(cache $ENV{HOME}/.cache)
endif()
set(engine "$ENV{WALFERRY_CHDB}")
if(NOT engine)
  set(engine ${cache}/walferry/chdb-26.7.3/libchdb.so)
endif()
install(CODE "
  if(NOT EXISTS \"${engine}\")
    set(ENV{XDG_CACHE_HOME} \"${cache}\")
    execute_process(COMMAND \"${PROJECT_SOURCE_DIR}/scripts/install\" engine
      COMMAND_ERROR_IS_FATAL ANY)
  endif()" COMPONENT engine)
install(FILES ${engine} DESTINATION lib/walferry RENAME libchdb.so COMPONENT engine)
install(FILES ${PROJECT_SOURCE_DIR}/deploy/debian/engine-copyright
  DESTINATION share/doc/walferry-engine RENAME copyright COMPONENT engine)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The walferry authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "exact copies of PostgreSQL in ClickHouse or BigQuery")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_THREADS 0)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_WALFERRY_PACKAGE_NAME walferry)
set(CPACK_DEBIAN_WALFERRY_DESCRIPTION "One process that loads tables and streams their changes.")
set(CPACK_DEBIAN_WALFERRY_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_WALFERRY_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_WALFERRY_PACKAGE_SUGGESTS walferry-engine)
set(CPACK_DEBIAN_WALFERRY_PACKAGE_CONTROL_EXTRA
  ${PROJECT_SOURCE_DIR}/deploy/debian/postinst ${PROJECT_SOURCE_DIR}/deploy/debian/prerm)

set(CPACK_DEBIAN_ENGINE_PACKAGE_NAME walferry-engine)
set(CPACK_DEBIAN_ENGINE_DESCRIPTION "The ClickHouse engine, for running with no destination.")
set(CPACK_DEBIAN_ENGINE_PACKAGE_DEPENDS libc6)
include(CPack)
