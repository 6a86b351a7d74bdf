foreach(example scores coroutine worker buckets leader)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE blaster_client)
  add_dependencies(integration_programs example_${example})
endforeach()

# g++ 12 inlines the allocator of Asio's coroutine frames, and then takes its `delete` for another's.
target_compile_options(example_coroutine PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-mismatched-new-delete>)
