pkg_check_modules(COMMAND_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL cairo jansson libjpeg libpng)

# All but main() is a library, which the darknet command shares.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
add_library(kiln_command STATIC ${sources})
target_include_directories(kiln_command PUBLIC .)
target_link_libraries(kiln_command PUBLIC kiln_core PkgConfig::COMMAND_LIBRARIES pthreadpool)

add_executable(kiln main.c)
target_link_libraries(kiln PRIVATE kiln_command)
if(TARGET kiln_mpi)
  add_dependencies(kiln kiln_mpi)
endif()
