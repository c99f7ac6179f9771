add_library(darknet_common STATIC common.c)
target_include_directories(darknet_common PUBLIC .)
target_link_libraries(darknet_common PUBLIC kiln_core)

file(GLOB sources CONFIGURE_DEPENDS command/*.c)
add_library(darknet_command_objects OBJECT ${sources})
target_link_libraries(darknet_command_objects PUBLIC darknet_common kiln_command)

file(GLOB sources CONFIGURE_DEPENDS library/*.c)
add_library(darknet_library_objects OBJECT ${sources})
target_link_libraries(darknet_library_objects PUBLIC darknet_common)
# Darknet's types have such names as box, image and layer.
target_compile_options(darknet_library_objects PRIVATE -Wno-shadow)

# Links the targets NAME and NAME_library into `folder`, to look for the modules in the other
# arguments. Had CMake to change that path on installing, it would add the current folder to it.
function(link_darknet name folder)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE darknet_command_objects)
  add_library(${name}_library SHARED)
  target_link_libraries(${name}_library PRIVATE darknet_library_objects)
  # darknet.py loads it globally, so none of Kiln's own names may show.
  target_link_options(${name}_library PRIVATE
    LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions LINKER:--gc-sections)
  set_target_properties(${name} ${name}_library PROPERTIES OUTPUT_NAME darknet
    RUNTIME_OUTPUT_DIRECTORY ${folder} LIBRARY_OUTPUT_DIRECTORY ${folder}
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${ARGN}")
endfunction()

# Users copy both into a Darknet checkout, from where they must still find the CUDA module.
link_darknet(darknet ${CMAKE_BINARY_DIR} $ORIGIN ${CMAKE_BINARY_DIR})
target_include_directories(darknet_library INTERFACE .)
target_compile_options(darknet_library INTERFACE -Wno-shadow)

# In bin/, lib/ and include/ they would take the place of a real Darknet unasked.
link_darknet(installed_darknet ${CMAKE_CURRENT_BINARY_DIR} $ORIGIN/../..
             ${CMAKE_INSTALL_FULL_LIBDIR})
set(folder ${CMAKE_INSTALL_LIBDIR}/kiln/darknet)
install(TARGETS installed_darknet installed_darknet_library DESTINATION ${folder})
install(FILES darknet.h DESTINATION ${folder})
