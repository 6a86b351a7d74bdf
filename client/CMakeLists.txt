blaster_library(blaster_client FLAT LINKS blaster_wire Boost::url OpenSSL::SSL Threads::Threads)
file(GLOB details CONFIGURE_DEPENDS detail/*.cpp)
target_sources(blaster_client PRIVATE ${details})

add_subdirectory(cli)
