cmake_minimum_required(VERSION 3.24)
project(blaster VERSION 0.2.0 LANGUAGES CXX)

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# Lowest layer first. A folder links only to those before it.
foreach(folder
    client/wire config broker/access broker/base broker/log broker/domain broker/replica broker/link
    broker/routing broker/subscribe broker/forward broker/session broker/core broker/store
    broker/console broker/net broker/gateway broker/etcd broker/node client packaging demo test)
  add_subdirectory(${folder})
endforeach()

# When it optimises, g++ 12 takes the contents of an empty std::optional for uninitialised.
foreach(library base log domain link routing subscribe forward session core mqtt)
  target_compile_options(blaster_${library} PRIVATE
    $<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release>>:-Wno-maybe-uninitialized>)
endforeach()
