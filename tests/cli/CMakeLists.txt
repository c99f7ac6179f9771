# End-to-end tests of the command, in pytest. Each test_NAME.py is the CTest test cli_NAME.
find_program(KILN_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin
             DOC "A Python with the packages of scripts/requirements.txt")
execute_process(COMMAND ${KILN_PYTHON} -c "import numpy, PIL, pycocotools, pytest"
                RESULT_VARIABLE python_lacks_packages ERROR_QUIET)
if(python_lacks_packages)
  message(STATUS "The command's tests are disabled: they need scripts/requirements.txt")
endif()

set(environment KILN=$<TARGET_FILE:kiln> KILN_TEST_DATA=${KILN_TEST_DATA}
    KILN_DARKNET=$<TARGET_FILE:darknet>
    KILN_FFMPEG=$<AND:$<BOOL:${KILN_FFMPEG}>,$<BOOL:${FFMPEG_FOUND}>>
    KILN_SANITIZED=$<BOOL:${KILN_SANITIZE}> XDG_CACHE_HOME=${CMAKE_BINARY_DIR}/test-cache
    LSAN_OPTIONS=print_suppressions=0:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp)
if(TARGET kiln_mpi)
  list(APPEND environment KILN_MPIEXEC=${MPIEXEC_EXECUTABLE})
endif()
set(environment ${environment} PARENT_SCOPE) # for tests/package

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  string(REGEX REPLACE ^test cli name ${name})
  add_test(NAME ${name} COMMAND ${KILN_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${script})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
  if(python_lacks_packages)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endforeach()
