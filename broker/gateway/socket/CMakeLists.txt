blaster_library(blaster_socket LINKS blaster_cluster ZLIB::ZLIB fmt::fmt)
