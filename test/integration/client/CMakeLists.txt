# Not a CTest test: it needs a node, so test_cpp_client.py runs it, a case at a time.
add_executable(client_scenarios blocking.cpp asynchronous.cpp)
target_link_libraries(client_scenarios PRIVATE blaster_test_support blaster_client)
add_dependencies(integration_programs client_scenarios)

add_executable(client_driver driver.cpp)
target_link_libraries(client_driver PRIVATE blaster_client)
add_dependencies(integration_programs client_driver)
