# One program for each kind of file. FUZZED names the file that gets the fuzzer's bytes, and OPENED
# the one through which it is reached.
function(add_dataset_fuzzer name fuzzed opened)
  add_fuzzer(${name} dataset.c)
  target_compile_definitions(fuzz_${name} PRIVATE FUZZED="${fuzzed}" OPENED="${opened}")
endfunction()

function(add_fuzzer name source)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} kiln_test_support)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

add_custom_target(fuzzers)
add_fuzzer(image image.c)
add_fuzzer(onnx onnx.c)
add_dataset_fuzzer(labels train/a.txt x.data)
add_dataset_fuzzer(list train.txt x.data)
add_dataset_fuzzer(names x.names x.data)
add_dataset_fuzzer(data x.data x.data)
add_dataset_fuzzer(yaml x.yaml x.yaml)
add_dataset_fuzzer(coco x.json x.json)

foreach(name cfg weights npy safetensors dnnmark csv idx)
  add_fuzzer(${name} formats.c)
  target_compile_definitions(fuzz_${name} PRIVATE READ=read_${name})
endforeach()

# No parser reaches the kernels, and instrumenting them would take most of the build.
foreach(variant baseline avx2 avx512)
  if(TARGET kiln_cpu_${variant})
    target_compile_options(kiln_cpu_${variant} PRIVATE -O1 -fno-sanitize=all)
  endif()
endforeach()
