pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(kiln_test_support STATIC ${support})
target_include_directories(kiln_test_support PUBLIC .)
target_link_libraries(kiln_test_support PUBLIC kiln_core PkgConfig::CMOCKA)
target_compile_definitions(kiln_test_support INTERFACE KILN_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

set(KILN_TEST_DATA ${PROJECT_SOURCE_DIR}/../shared/data
    CACHE PATH "Reference models and results; the tests that need them are skipped without")

# Every FOLDER/test_NAME.c is a program.
file(GLOB programs CONFIGURE_DEPENDS */test_*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} kiln_test_support)
  set(launcher)
  if(name STREQUAL test_ranks AND TARGET kiln_mpi)
    set(launcher ${CMAKE_CURRENT_SOURCE_DIR}/loopback.sh ${MPIEXEC_EXECUTABLE} -n 3)
  endif()
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "KILN_TEST_DATA=${KILN_TEST_DATA};XDG_CACHE_HOME=${CMAKE_BINARY_DIR}/test-cache")
endforeach()
target_link_libraries(test_libdarknet darknet_library)

if(KILN_FUZZ)
  add_subdirectory(fuzz)
endif()

add_subdirectory(cli)
add_subdirectory(package)
