blaster_library(blaster_replica LINKS blaster_domain Boost::json)

# An object file of its own, so that the simulation can link a faulty one in its place.
set_source_files_properties(rules.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
