pkg_check_modules(DATA_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL
                  libjpeg libpng libexif yaml-0.1 jansson libxxhash libutf8proc zlib)
target_link_libraries(kiln_core PUBLIC PkgConfig::DATA_LIBRARIES pthreadpool ${CMAKE_DL_LIBS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# Only the headers are needed here: the libraries are loaded when an input calls for them.
option(KILN_FFMPEG "Read video and the rarer image formats through FFmpeg if it is installed" ON)
if(KILN_FFMPEG)
  pkg_check_modules(FFMPEG libavformat libavcodec libavutil libswscale)
endif()
if(KILN_FFMPEG AND FFMPEG_FOUND)
  list(FILTER sources EXCLUDE REGEX "/without_ffmpeg\\.c$")
  target_include_directories(kiln_core SYSTEM PRIVATE ${FFMPEG_INCLUDE_DIRS})
  target_compile_definitions(kiln_core PUBLIC KILN_FFMPEG)
else()
  list(FILTER sources EXCLUDE REGEX "/ffmpeg/[^/]+$")
endif()
target_sources(kiln_core PRIVATE ${sources})
