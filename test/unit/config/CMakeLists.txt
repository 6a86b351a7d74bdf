blaster_test(config_test LINKS blaster_config)
target_compile_definitions(config_test PRIVATE BLASTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_sources(config_test PRIVATE ${PROJECT_SOURCE_DIR}/broker/cluster/router.cpp
  ${PROJECT_SOURCE_DIR}/broker/cluster/router_report.cpp)
