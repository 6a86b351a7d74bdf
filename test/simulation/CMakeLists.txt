# Suites of their own in the folders below can use it too.
file(GLOB simulator CONFIGURE_DEPENDS sim/*.cpp)
add_library(blaster_sim STATIC ${simulator})
target_link_libraries(blaster_sim PUBLIC blaster_core blaster_test_support)
