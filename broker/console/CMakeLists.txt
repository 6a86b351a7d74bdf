file(GLOB_RECURSE files CONFIGURE_DEPENDS
  page/*.html page/*.css page/*.js page/*.svg ${PROJECT_SOURCE_DIR}/client/js/src/*.js)
set(table ${CMAKE_CURRENT_BINARY_DIR}/files.inc)
add_custom_command(OUTPUT ${table}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${files}" -DOUTPUT=${table}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${files}
  COMMENT "Embedding the console"
  VERBATIM)

blaster_library(blaster_console FLAT)
target_sources(blaster_console PRIVATE ${table})
target_include_directories(blaster_console PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
