find_library(PTHREADPOOL pthreadpool REQUIRED)
target_sources(kiln_core PRIVATE chain.c cpu.c team.c)
target_link_libraries(kiln_core PUBLIC ${PTHREADPOOL})

# The kernels are one source, built for each instruction set and chosen at run time.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.c)
function(kiln_cpu_variant name)
  add_library(kiln_cpu_${name} OBJECT ${kernel_sources})
  target_compile_definitions(kiln_cpu_${name} PRIVATE KILN_VARIANT=${name})
  target_compile_options(kiln_cpu_${name} PRIVATE -O3 -fopenmp-simd -fno-trapping-math
                         -ffp-contract=fast -Wno-psabi ${ARGN})
  target_sources(kiln_core PRIVATE $<TARGET_OBJECTS:kiln_cpu_${name}>)
endfunction()

kiln_cpu_variant(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  kiln_cpu_variant(avx2 -mavx2 -mfma)
  kiln_cpu_variant(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma
                   -mprefer-vector-width=512)
endif()
