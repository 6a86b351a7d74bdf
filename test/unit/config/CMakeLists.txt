blaster_test(config_test LINKS blaster_core blaster_config)
target_compile_definitions(config_test PRIVATE BLASTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
