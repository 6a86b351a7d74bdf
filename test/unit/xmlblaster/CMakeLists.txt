blaster_test(xmlblaster_test LINKS blaster_xmlblaster)
target_sources(xmlblaster_test PRIVATE ../../fuzz/fuzz_node.cpp)
