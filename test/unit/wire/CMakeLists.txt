blaster_test(wire_test LINKS blaster_wire)
target_compile_definitions(wire_test PRIVATE
  BLASTER_PROTOCOL_PAGE="${PROJECT_SOURCE_DIR}/requirements/protocol.md")
