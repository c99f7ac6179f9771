# Tests of the Python package and of each kind of install, all made from this very build. They
# share the environment and the fixtures of the command's tests.
set(site ${CMAKE_CURRENT_BINARY_DIR}/site)
set(pytest ${KILN_PYTHON} -B -m pytest -q -rs -p no:cacheprovider -p conftest)
set(fixtures ${PROJECT_SOURCE_DIR}/tests/cli)

execute_process(COMMAND ${KILN_PYTHON} -c "import numpy, PIL, pytest, scikit_build_core"
                RESULT_VARIABLE python_lacks_packages ERROR_QUIET)
set(cannot_run $<OR:$<BOOL:${python_lacks_packages}>,$<NOT:$<TARGET_EXISTS:kiln_python>>>)

add_test(NAME package_install COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_install.py)
set(install_environment PYTHONPATH=${fixtures} KILN_BUILD=${CMAKE_BINARY_DIR}
    KILN_LIBDIR=${CMAKE_INSTALL_LIBDIR} CC=${CMAKE_C_COMPILER})
set_tests_properties(package_install PROPERTIES
                     ENVIRONMENT "${environment};${install_environment}"
                     DISABLED $<OR:${cannot_run},$<BOOL:${KILN_SANITIZE}>>)

# Python itself is not built with the sanitizers, and keeps memory until it exits.
if(KILN_SANITIZE)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment LD_PRELOAD=${asan} ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc)
endif()

add_test(NAME package_python_setup
         COMMAND ${CMAKE_COMMAND} --install ${CMAKE_BINARY_DIR} --component python --prefix ${site})
set_tests_properties(package_python_setup PROPERTIES FIXTURES_SETUP site)
foreach(name python torch)
  add_test(NAME package_${name} COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(package_${name} PROPERTIES FIXTURES_REQUIRED site SKIP_RETURN_CODE 77
                       ENVIRONMENT "${environment};PYTHONPATH=${site}:${fixtures}"
                       DISABLED ${cannot_run})
endforeach()
