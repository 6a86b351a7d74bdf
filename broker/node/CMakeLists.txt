file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(blasterd ${sources})
target_link_libraries(blasterd PRIVATE blaster_gateway blaster_etcd spdlog::spdlog OpenSSL::Crypto)
target_compile_definitions(blasterd PRIVATE BLASTER_VERSION="${PROJECT_VERSION}")
# The C library's allocator slows down as long-lived data fragments the heap. Sanitizers bring their
# own.
target_link_libraries(blasterd PRIVATE $<$<CONFIG:Release>:PkgConfig::Jemalloc>)
