# Sets `googleapis` to a folder with Google's API definitions: WALFERRY_GOOGLEAPIS if that is set,
# and otherwise Google's package of them, fetched once. `cmake -P` on this file prints the folder.

if(WALFERRY_GOOGLEAPIS)
  set(googleapis ${WALFERRY_GOOGLEAPIS})
elseif(NOT "$ENV{WALFERRY_GOOGLEAPIS}" STREQUAL "")
  set(googleapis $ENV{WALFERRY_GOOGLEAPIS})
else()
  set(googleapis_version 5.0.3)
  set(googleapis_integrity
    sha512-HrKG4IIPUHaU1E4+J8yETm41N39+pm9z+ZBERNcq+q8ltHRcFwTcxSviqJSuxPiZJNTWmdBhp03xcElCRlQPxA==)
  set(googleapis "$ENV{XDG_CACHE_HOME}")
  if(googleapis STREQUAL "")
    set(googleapis $ENV{HOME}/.cache)
  endif()
  string(APPEND googleapis /walferry/google-proto-files-${googleapis_version})
  if(NOT EXISTS ${googleapis})
    execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../scripts/fetch-npm
      google-proto-files@${googleapis_version} ${googleapis_integrity} ${googleapis}
      google/api google/rpc google/cloud/bigquery/storage/v1)
  endif()
endif()

if(NOT EXISTS ${googleapis}/google/cloud/bigquery/storage/v1/storage.proto)
  message(FATAL_ERROR "Google's API definitions are not in ${googleapis}. Configure with "
    "-DWALFERRY_GOOGLEAPIS=<a googleapis checkout>, or with -DWALFERRY_BIGQUERY=OFF.")
endif()
if(CMAKE_SCRIPT_MODE_FILE)
  execute_process(COMMAND ${CMAKE_COMMAND} -E echo ${googleapis})
endif()
