# A project of its own, for scripts/test-neon: only the engine and the kernel suite, so that few of
# another architecture's libraries are needed.
cmake_minimum_required(VERSION 4.4)
project(KilnNeon LANGUAGES C)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(CMAKE_C_STANDARD 23)
add_compile_options(-O2 -Wall -Werror -fno-math-errno -ffunction-sections)
add_link_options(-Wl,--gc-sections) # drops the calls to libraries that the suite does not reach
add_compile_definitions(_GNU_SOURCE KILN_VERSION="neon")
include_directories(${root}/include ${root}/src ${root}/tests)

file(GLOB_RECURSE engine CONFIGURE_DEPENDS ${root}/src/base/*.c ${root}/src/graph/*.c
     ${root}/src/runtime/*.c ${root}/src/plan/*.c)
file(GLOB shared CONFIGURE_DEPENDS ${root}/src/backend/*.c ${root}/tests/support/*.c)
list(FILTER shared EXCLUDE REGEX "/pictures\\.c$")
add_library(kiln_core STATIC ${engine} ${shared} ${root}/src/vision/frames.c)
add_subdirectory(${root}/src/backend/cpu cpu)

find_library(CMOCKA cmocka REQUIRED)
add_executable(test_kernels ${root}/tests/kernels/test_kernels.c)
target_link_libraries(test_kernels kiln_core ${CMOCKA} m)
