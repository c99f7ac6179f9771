# A user's project, which builds SOURCE against an installed Kiln.
cmake_minimum_required(VERSION 4.4)
project(Consumer LANGUAGES C)

find_package(Kiln 0.1 REQUIRED)
foreach(library kiln static)
  add_executable(with_${library} ${SOURCE})
  target_link_libraries(with_${library} PRIVATE Kiln::${library})
endforeach()
