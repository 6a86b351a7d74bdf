blaster_library(blaster_base LINKS blaster_config fmt::fmt)
