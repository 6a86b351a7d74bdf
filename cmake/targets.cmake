# blaster_library(NAME [FLAT] LINKS ...): a static library of the sources in and, unless FLAT,
# below the calling folder.
function(blaster_library name)
  cmake_parse_arguments(ARG "FLAT" "" "LINKS" ${ARGN})
  if(ARG_FLAT)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  else()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
endfunction()

# blaster_test(NAME LINKS ...): a Boost.Test program of the sources in the calling folder.
function(blaster_test name)
  cmake_parse_arguments(ARG "" "" "LINKS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE blaster_test_support ${ARG_LINKS})
  add_test(NAME ${name} COMMAND ${name})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  if(folder MATCHES "^test/simulation")
    set_tests_properties(${name} PROPERTIES LABELS simulation)
    add_dependencies(simulation_tests ${name})
  else()
    add_dependencies(unit_tests ${name})
    # Optimising these would take far longer than running them does.
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O0>)
  endif()
endfunction()

enable_testing()
add_custom_target(unit_tests)
add_custom_target(simulation_tests)
# What the integration tests run.
add_custom_target(integration_programs)
add_dependencies(integration_programs blasterd blaster)
