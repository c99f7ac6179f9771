# Defines Kiln::kiln, the shared library, and Kiln::static.
include("${CMAKE_CURRENT_LIST_DIR}/kiln-targets.cmake")
