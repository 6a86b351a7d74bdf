blaster_library(blaster_session LINKS blaster_forward)
target_compile_definitions(blaster_session PRIVATE BLASTER_VERSION="${PROJECT_VERSION}")
