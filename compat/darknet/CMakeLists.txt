add_library(darknet_common STATIC common.c)
target_include_directories(darknet_common PUBLIC .)
target_link_libraries(darknet_common PUBLIC kiln_core)

file(GLOB sources CONFIGURE_DEPENDS command/*.c)
add_executable(darknet ${sources})
target_link_libraries(darknet PRIVATE darknet_common kiln_command)

file(GLOB sources CONFIGURE_DEPENDS library/*.c)
add_library(darknet_library SHARED ${sources})
set_target_properties(darknet_library PROPERTIES OUTPUT_NAME darknet)
target_include_directories(darknet_library PUBLIC .)
target_link_libraries(darknet_library PRIVATE darknet_common)
# Darknet's types have such names as box, image and layer.
target_compile_options(darknet_library PUBLIC -Wno-shadow)
# darknet.py loads it globally, so none of Kiln's own names may show.
target_link_options(darknet_library PRIVATE
  LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions LINKER:--gc-sections)

# Users copy both into a Darknet checkout, from where they must still find the CUDA module.
set_property(TARGET darknet darknet_library APPEND PROPERTY BUILD_RPATH ${CMAKE_BINARY_DIR})

# In bin/, lib/ and include/ they would take the place of a real Darknet unasked.
include(GNUInstallDirs)
set(folder ${CMAKE_INSTALL_LIBDIR}/kiln/darknet)
set_property(TARGET darknet darknet_library PROPERTY INSTALL_RPATH $ORIGIN/../..
             ${CMAKE_INSTALL_FULL_LIBDIR})
install(TARGETS darknet darknet_library DESTINATION ${folder})
install(FILES darknet.h DESTINATION ${folder})
