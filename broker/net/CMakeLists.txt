blaster_library(blaster_net
  LINKS blaster_core Boost::headers OpenSSL::SSL ZLIB::ZLIB Threads::Threads)
