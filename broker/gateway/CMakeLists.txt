blaster_library(blaster_gateway FLAT
  LINKS blaster_cluster blaster_store blaster_console blaster_socket
    Boost::headers OpenSSL::SSL ZLIB::ZLIB Threads::Threads fmt::fmt)
