kiln_add_sources(*.c)

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
target_link_libraries(kiln_core PUBLIC PkgConfig::JANSSON)

# Every models/NAME.cfg becomes the built-in model NAME.
file(GLOB models CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/models/*.cfg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${models})
set(rows "")
foreach(model ${models})
  get_filename_component(name ${model} NAME_WLE)
  file(READ ${model} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text "${hex}")
  string(APPEND rows "    {\"${name}\", \"${text}\"},\n")
endforeach()
configure_file(built_in.c.in built_in.c @ONLY)
target_sources(kiln_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in.c)
