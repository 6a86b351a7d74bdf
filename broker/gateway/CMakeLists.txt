add_subdirectory(mqtt)
add_subdirectory(xmlblaster)

blaster_library(blaster_gateway FLAT
  LINKS blaster_net blaster_store blaster_console blaster_mqtt blaster_xmlblaster)
file(GLOB protocols CONFIGURE_DEPENDS http/*.cpp native/*.cpp peer/*.cpp)
target_sources(blaster_gateway PRIVATE ${protocols})
