# The public libraries, what `cmake --install` copies, and the Debian packages.

# kiln_core as one object, in which only the names marked KILN_API are left global.
set(object ${CMAKE_CURRENT_BINARY_DIR}/kiln.o)
add_custom_command(OUTPUT ${object} DEPENDS kiln_core VERBATIM
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:kiln_core> -o ${object}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${object})
add_custom_target(kiln_object DEPENDS ${object})

# What kiln_core links, as flags that mean something outside this build.
function(kiln_link_flags target out)
  get_target_property(items ${target} INTERFACE_LINK_LIBRARIES)
  if(NOT items)
    return()
  endif()
  list(FILTER items EXCLUDE REGEX "^::@")
  foreach(item ${items})
    if(TARGET ${item})
      kiln_link_flags(${item} ${out})
    elseif(item MATCHES "^(/.*)/lib([^/]+)\\.(so|a)$")
      if(NOT CMAKE_MATCH_1 IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND ${out} -L${CMAKE_MATCH_1})
      endif()
      list(APPEND ${out} -l${CMAKE_MATCH_2})
    else()
      string(REGEX REPLACE "^([^-].*)" "-l\\1" flag ${item})
      list(APPEND ${out} ${flag})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES ${out})
  set(${out} ${${out}} PARENT_SCOPE)
endfunction()
kiln_link_flags(kiln_core dependencies)

add_library(kiln_shared SHARED ${object})
add_library(kiln_static STATIC ${object})
foreach(library kiln_shared kiln_static)
  add_dependencies(${library} kiln_object)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME kiln LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${dependencies})
endforeach()
# Before version 1, each minor version may change the binary interface.
set_target_properties(kiln_shared PROPERTIES EXPORT_NAME kiln VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_options(kiln_shared PRIVATE LINKER:-Bsymbolic-functions)
# A program that holds the library itself must be told where the modules are.
set_target_properties(kiln_static PROPERTIES EXPORT_NAME static)
target_link_options(kiln_static INTERFACE
                    $<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}>)

# Room for changing a run path later is an empty entry, which means the current folder.
set_target_properties(kiln kiln_shared PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS kiln)
install(TARGETS kiln_shared kiln_static EXPORT kiln-targets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/kiln TYPE INCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

foreach(module ${kiln_modules})
  set_target_properties(kiln_${module} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                        INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS kiln_${module} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${module})
endforeach()

add_custom_command(OUTPUT kiln.1 COMMAND kiln --manual > kiln.1 DEPENDS kiln)
add_custom_target(kiln_manual ALL DEPENDS kiln.1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kiln.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

# These lower-case names answer both find_package(Kiln) and find_package(kiln).
include(CMakePackageConfigHelpers)
write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT kiln-targets NAMESPACE Kiln:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
install(FILES kiln-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/kiln-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN dependencies " " dependency_flags)
configure_file(kiln.pc.in kiln.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

include(debian.cmake)
