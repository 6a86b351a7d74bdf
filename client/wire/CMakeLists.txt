blaster_library(blaster_wire LINKS Boost::json OpenSSL::Crypto)
target_link_libraries(blaster_wire PRIVATE simdjson::simdjson)
