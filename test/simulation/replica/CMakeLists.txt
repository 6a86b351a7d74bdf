# The rules are compiled once more under another namespace. planted_rules.cpp takes their place in
# this program alone, and passes each call on to them unless a test has left that rule out.
add_library(replica_sound_rules OBJECT ${PROJECT_SOURCE_DIR}/broker/replica/rules.cpp)
target_include_directories(replica_sound_rules PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(replica_sound_rules PRIVATE rules=sound_rules)

blaster_test(replica_simulation LINKS replica_sound_rules blaster_replica)
