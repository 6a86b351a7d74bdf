# cmake -DROOT=DIR -DFILES=LIST -DOUTPUT=FILE -P embed.cmake: writes the rows of assets.cpp's table.
#
# A file is served at its path below ROOT, so that the scripts' relative imports mean the same in
# the repository and in the browser. index.html is served at "/".
set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

set(rows "")
foreach(file IN LISTS FILES)
  cmake_path(GET file EXTENSION LAST_ONLY extension)
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${ROOT} OUTPUT_VARIABLE path)
  string(REGEX REPLACE ".*/index\\.html$" "" path ${path})
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND rows "{\"/${path}\"sv, {\"${type${extension}}\"sv, \"${bytes}\"sv}},\n")
endforeach()
file(WRITE ${OUTPUT} "${rows}")
