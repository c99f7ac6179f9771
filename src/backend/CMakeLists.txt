target_sources(kiln_core PRIVATE convolution.c)
target_link_libraries(kiln_core PUBLIC ${CMAKE_DL_LIBS})
add_subdirectory(cpu)
