cmake_minimum_required(VERSION 3.24)
project(blaster VERSION 0.1.0 LANGUAGES CXX)

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# Lowest layer first. A folder links only to those before it.
foreach(folder
    client/wire config broker/domain broker/access broker/replica broker/cluster broker/store
    broker/console broker/gateway/socket broker/gateway broker/etcd broker/node client packaging
    demo test)
  add_subdirectory(${folder})
endforeach()

# When it optimises, g++ 12 takes the empty std::optional members of a new Reply for uninitialised.
foreach(library blaster_domain blaster_cluster)
  target_compile_options(${library} PRIVATE
    $<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release>>:-Wno-maybe-uninitialized>)
endforeach()
