kiln_add_sources(*.c)

pkg_check_modules(DATA_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL
                  libjpeg libpng libexif yaml-0.1 jansson libxxhash zlib)
target_link_libraries(kiln_core PUBLIC PkgConfig::DATA_LIBRARIES pthreadpool ${CMAKE_DL_LIBS})

# Only the headers are needed here: the libraries are loaded when an image calls for them.
option(KILN_FFMPEG "Read BMP, TIFF, WebP and PPM images through FFmpeg if it is installed" ON)
if(KILN_FFMPEG)
  pkg_check_modules(IMAGE_FFMPEG libavcodec libavutil libswscale)
endif()
if(KILN_FFMPEG AND IMAGE_FFMPEG_FOUND)
  target_include_directories(kiln_core SYSTEM PRIVATE ${IMAGE_FFMPEG_INCLUDE_DIRS})
  target_compile_definitions(kiln_core PUBLIC KILN_FFMPEG_IMAGES)
endif()
