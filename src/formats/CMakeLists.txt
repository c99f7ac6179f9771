kiln_add_sources(*.c)

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
target_link_libraries(kiln_core PUBLIC PkgConfig::JANSSON)

pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)
find_file(ONNX_PROTO onnx/onnx.proto REQUIRED)
cmake_path(GET ONNX_PROTO PARENT_PATH proto_folder)
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h DEPENDS ${ONNX_PROTO}
                   COMMAND ${PROTOC_C} --c_out=${generated} -I${proto_folder} ${ONNX_PROTO})
add_custom_target(kiln_onnx_schema DEPENDS ${generated}/onnx.pb-c.c)
add_dependencies(kiln_core kiln_onnx_schema)
target_sources(kiln_core PRIVATE ${generated}/onnx.pb-c.c)
target_include_directories(kiln_core SYSTEM PRIVATE ${generated})
target_link_libraries(kiln_core PUBLIC PkgConfig::PROTOBUF_C)

# Every models/NAME.cfg becomes the built-in model NAME.
file(GLOB models CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/models/*.cfg)
set(rows "")
foreach(model ${models})
  cmake_path(GET model STEM LAST_ONLY name)
  string(APPEND rows "    {\"${name}\", (const char[]){\n#embed \"${model}\" suffix(, 0)\n    }},\n")
endforeach()
configure_file(built_in.c.in built_in.c @ONLY)
target_sources(kiln_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in.c)
