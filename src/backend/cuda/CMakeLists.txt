# Later GPUs compile the last entry's PTX when they first load it.
set(KILN_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "GPU generations to build for")
set(CMAKE_CUDA_ARCHITECTURES ${KILN_CUDA_ARCHITECTURES})
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20) # the newest that nvcc has
set(CMAKE_CUDA_FLAGS_RELEASE "-O3")
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

file(GLOB hopper_sources CONFIGURE_DEPENDS hopper/*.cu)
add_library(kiln_hopper OBJECT ${hopper_sources})
set_target_properties(kiln_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(kiln_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)

file(GLOB sources CONFIGURE_DEPENDS *.c *.cu)
add_library(kiln_cuda MODULE ${sources} $<TARGET_OBJECTS:kiln_hopper> ../convolution.c ../walk.c
            ../../base/error.c ../../base/format.c ../../base/view.c)
target_include_directories(kiln_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kiln_cuda PRIVATE ${CUDNN} CUDA::cublas ${CMAKE_DL_LIBS})
target_link_options(kiln_cuda PRIVATE -Wl,--no-undefined -Wl,--exclude-libs,ALL)
