add_subdirectory(support)
add_custom_target(benchmarks)

file(GLOB suites CONFIGURE_DEPENDS
  unit/*/CMakeLists.txt simulation/CMakeLists.txt simulation/*/CMakeLists.txt
  integration/*/CMakeLists.txt bench/CMakeLists.txt bench/*/CMakeLists.txt fuzz/CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  if(targets AND folder MATCHES "/test/bench(/[^/]+)?$")
    add_dependencies(benchmarks ${targets})
  endif()
endforeach()
