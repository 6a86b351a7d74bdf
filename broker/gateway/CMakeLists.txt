blaster_library(blaster_gateway FLAT
  LINKS blaster_domain Boost::headers OpenSSL::SSL Threads::Threads fmt::fmt)
