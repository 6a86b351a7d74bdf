blaster_library(blaster_cluster LINKS blaster_domain blaster_access blaster_replica absl::strings)
target_compile_definitions(blaster_cluster PRIVATE BLASTER_VERSION="${PROJECT_VERSION}")
