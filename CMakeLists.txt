cmake_minimum_required(VERSION 4.4)
project(Kiln VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Trains and runs convolutional networks on CPUs and NVIDIA GPUs")

set(oldest_GNU 16)
set(oldest_Clang 22)
if(CMAKE_C_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_C_COMPILER_ID}}")
  message(FATAL_ERROR
    "Kiln needs GCC ${oldest_GNU} or Clang ${oldest_Clang}, or newer, but ${CMAKE_C_COMPILER} is "
    "version ${CMAKE_C_COMPILER_VERSION}. Name another in CC, and configure again with --fresh.")
endif()

option(KILN_CUDA "Build the CUDA back end if there is a toolkit" ON)
option(KILN_MPI "Build the MPI module if there is an MPI" ON)
option(KILN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KILN_FUZZ "Build the libFuzzer targets; needs clang" OFF)
option(KILN_WERROR "Treat warnings as errors" OFF)
option(KILN_TESTS "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_DOCDIR share/doc/kiln CACHE STRING "Where the manual goes, under the prefix")
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
# Programs and libraries find the modules beside them, or where libraries are installed.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_BUILD_RPATH $ORIGIN)
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${bin_to_lib})
add_link_options(LINKER:--enable-new-dtags) # or those paths could outrank LD_LIBRARY_PATH
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

set(c_flags -Wall -Wextra -Wshadow -Wvla -Wno-missing-field-initializers -fno-math-errno)
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  list(APPEND c_flags -fzero-init-padding-bits=unions) # as Clang does: an op's attributes are one
endif()
if(KILN_WERROR)
  list(APPEND c_flags -Werror)
endif()
if(KILN_SANITIZE)
  list(APPEND c_flags -fsanitize=address,undefined -fno-sanitize-recover=all
       -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(KILN_FUZZ)
  list(APPEND c_flags -fsanitize=fuzzer-no-link)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")
add_compile_definitions(_GNU_SOURCE KILN_VERSION="${PROJECT_VERSION}")
include_directories(include src)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Each folder adds its sources and libraries to this one target.
add_library(kiln_core STATIC)
target_link_libraries(kiln_core PUBLIC Threads::Threads m)

function(kiln_add_sources)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(kiln_core PRIVATE ${sources})
endfunction()

kiln_add_sources(src/base/*.c src/graph/*.c src/runtime/*.c src/plan/*.c src/vision/*.c
                 src/train/*.c)
add_subdirectory(src/backend)
add_subdirectory(src/formats)
add_subdirectory(src/data)
add_subdirectory(apps/kiln)
add_subdirectory(compat/darknet)
add_subdirectory(bench)

# Those of the modules, which are loaded at run time, that this build has.
foreach(module cuda mpi)
  if(TARGET kiln_${module})
    list(APPEND kiln_modules ${module})
  endif()
endforeach()
add_subdirectory(packaging)

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
add_subdirectory(examples)
if(SKBUILD OR KILN_TESTS)
  add_subdirectory(python)
endif()
