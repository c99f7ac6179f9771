# Every NAME.c is the program example_NAME, and a test that runs it with NAME_arguments. One that
# lacks its data exits with 77.
set(demo ${CMAKE_CURRENT_BINARY_DIR}/kiln-demo)
set(detect_arguments ${demo}/run/model ${demo}/run/unseen/1.jpg)
set(csv_mlp_arguments ${CMAKE_CURRENT_SOURCE_DIR}/spirals.csv)
set(fashion_mnist_arguments 2 2000)

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} kiln_core)
  add_test(NAME example_${name} COMMAND example_${name} ${${name}_arguments})
  set_tests_properties(example_${name} PROPERTIES SKIP_RETURN_CODE 77
                       ENVIRONMENT XDG_CACHE_HOME=${CMAKE_BINARY_DIR}/test-cache)
endforeach()

# The demo leaves a model and pictures for the detector.
add_test(NAME example_detect_setup COMMAND kiln demo --steps 2 --device cpu)
add_test(NAME example_detect_cleanup COMMAND ${CMAKE_COMMAND} -E rm -rf ${demo})
set_tests_properties(example_detect_setup PROPERTIES FIXTURES_SETUP demo ENVIRONMENT
  LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/cli/leaks.supp)
set_tests_properties(example_detect_cleanup PROPERTIES FIXTURES_CLEANUP demo)
set_tests_properties(example_detect PROPERTIES FIXTURES_REQUIRED demo)
