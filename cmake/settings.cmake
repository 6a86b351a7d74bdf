set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Assertions stay on in every build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_FLAGS_QUICK "-O0 -g1")
set(checks "-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS")
set(CMAKE_CXX_FLAGS_SANITIZE "-O0 -g1 ${checks}")
set(CMAKE_CXX_FLAGS_FUZZ "-O1 -g1 ${checks} -fsanitize=fuzzer-no-link")
# TSan cannot follow the fences in Asio, and g++ says so at each of them.
set(CMAKE_CXX_FLAGS_THREADSANITIZE "-O0 -g1 -fsanitize=thread -Wno-tsan")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Quick is for editing, and compiles file by file. The others build from nothing, where reading
# the same headers again and again would take most of the time.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Quick")
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
  add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
  # g++ takes an included .cpp file for a header, and would warn of its file-local types.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()

# g++ 12 reports overlapping copies inside std::string's operator+ that cannot happen.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# g++ would clear and copy structs with string instructions, which are slow to start.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()
option(BLASTER_WERROR "Fail on compiler warnings" OFF)
if(BLASTER_WERROR)
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/no-warnings)
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
