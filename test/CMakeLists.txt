add_subdirectory(support)

file(GLOB suites CONFIGURE_DEPENDS
  unit/*/CMakeLists.txt simulation/CMakeLists.txt simulation/*/CMakeLists.txt
  integration/*/CMakeLists.txt bench/CMakeLists.txt bench/*/CMakeLists.txt fuzz/CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
