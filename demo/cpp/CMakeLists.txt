foreach(example scores coroutine worker buckets leader)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE blaster_client)
endforeach()
