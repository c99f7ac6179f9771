add_executable(latency latency.c)
target_link_libraries(latency kiln_core)
add_executable(library library.c)
target_link_libraries(library kiln_core)
