find_package(PostgreSQL REQUIRED)
walferry_stage(postgres walferry_model)
target_link_libraries(walferry_postgres PRIVATE PostgreSQL::PostgreSQL)
