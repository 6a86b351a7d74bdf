# blaster::client and <blaster/client.hpp>, the same inside the tree and once installed.
add_library(blaster::client ALIAS blaster_client)
configure_file(client.hpp include/blaster/client.hpp COPYONLY)
target_include_directories(blaster_client INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>)
target_compile_features(blaster_client INTERFACE cxx_std_20)

# Installed headers include each other as "blaster/client/...", to keep clear of a user's "client/".
function(install_header source path)
  file(READ ${source} text)
  string(REPLACE "#include \"client/" "#include \"blaster/client/" text "${text}")
  set(rewritten ${CMAKE_CURRENT_BINARY_DIR}/installed/${path})
  file(WRITE ${rewritten} "${text}")
  get_filename_component(folder include/blaster/${path} DIRECTORY)
  install(FILES ${rewritten} DESTINATION ${folder})
endfunction()

install_header(client.hpp client.hpp)
file(GLOB headers RELATIVE ${PROJECT_SOURCE_DIR} ../client/*.hpp ../client/wire/*.hpp)
foreach(header ${headers})
  install_header(${PROJECT_SOURCE_DIR}/${header} ${header})
endforeach()

set_target_properties(blaster_client PROPERTIES EXPORT_NAME client)
set_target_properties(blaster_wire PROPERTIES EXPORT_NAME wire)
install(TARGETS blaster_client blaster_wire EXPORT blaster-targets
  DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT blaster-targets NAMESPACE blaster:: DESTINATION lib/cmake/blaster)
write_basic_package_version_file(blaster-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES blaster-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/blaster-config-version.cmake
  DESTINATION lib/cmake/blaster)
