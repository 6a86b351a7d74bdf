# Only `make bench` and `make lint` install libnats.
pkg_check_modules(Nats QUIET IMPORTED_TARGET libnats)
if(Nats_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(bench_clients EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(bench_clients PRIVATE blaster_client PkgConfig::Nats)
endif()
