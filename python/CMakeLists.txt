# The Python package: the install component `python`, which is all that a wheel holds.
if(SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  set(Python_EXECUTABLE ${KILN_PYTHON})
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    message(STATUS "The Python package is not built: it needs Python 3.10 or later, with headers")
    return()
  endif()
endif()

file(GLOB sources CONFIGURE_DEPENDS core/*.c)
add_library(kiln_python MODULE ${sources})
target_link_libraries(kiln_python PRIVATE Python::Module kiln_static)
target_link_options(kiln_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(kiln_python PROPERTIES PREFIX "" OUTPUT_NAME _core
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                      INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
# The stable ABI has had buffers since 3.11; one such build serves every later Python.
if(Python_VERSION VERSION_GREATER_EQUAL 3.11)
  target_compile_definitions(kiln_python PRIVATE Py_LIMITED_API=0x030b0000)
  set_target_properties(kiln_python PROPERTIES SUFFIX .abi3.so)
endif()

list(TRANSFORM kiln_modules PREPEND kiln_ OUTPUT_VARIABLE modules)
add_custom_target(kiln_wheel DEPENDS kiln_python kiln ${modules})

install(TARGETS kiln_python kiln ${modules} DESTINATION kiln COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY kiln DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
install(FILES _kiln_command.py DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
