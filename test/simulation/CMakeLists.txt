# What the suites in the other folders share.
file(GLOB simulator CONFIGURE_DEPENDS sim/*.cpp)
add_library(blaster_sim STATIC ${simulator})
target_link_libraries(blaster_sim PUBLIC blaster_core blaster_test_support)
