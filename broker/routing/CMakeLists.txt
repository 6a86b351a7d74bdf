blaster_library(blaster_routing LINKS blaster_link blaster_replica absl::strings)
