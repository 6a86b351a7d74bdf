blaster_library(blaster_wire LINKS Boost::json OpenSSL::Crypto)
