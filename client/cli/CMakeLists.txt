file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(blaster ${sources})
target_link_libraries(blaster PRIVATE blaster_client CLI11::CLI11 PkgConfig::Crypt)
set_source_files_properties(parser.cpp PROPERTIES
  COMPILE_DEFINITIONS BLASTER_VERSION="${PROJECT_VERSION}" SKIP_UNITY_BUILD_INCLUSION ON)
