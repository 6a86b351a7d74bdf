file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bench_load ${sources})
target_include_directories(bench_load PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_load PRIVATE OpenSSL::SSL)
