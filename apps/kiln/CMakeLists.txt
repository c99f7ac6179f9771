pkg_check_modules(COMMAND_LIBRARIES REQUIRED IMPORTED_TARGET cairo jansson libjpeg)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(kiln ${sources})
target_include_directories(kiln PRIVATE .)
target_link_libraries(kiln PRIVATE kiln_core PkgConfig::COMMAND_LIBRARIES pthreadpool)
