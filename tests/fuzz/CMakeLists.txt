# libFuzzer targets. CTest gives each a short run from the seeds; run one by hand for longer.

set(MEMYARD_FUZZ_SECONDS 15 CACHE STRING "How long CTest runs each fuzzer")

# memyard_fuzzer(NAME [source...])
function(memyard_fuzzer name)
  add_executable(fuzz_${name} ${name}_fuzzer.c ${ARGN})
  target_include_directories(fuzz_${name} PRIVATE "${PROJECT_SOURCE_DIR}/backends")
  target_link_libraries(fuzz_${name} PRIVATE memyard_lifetimes memyard_plan)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  set(corpus "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  file(MAKE_DIRECTORY "${corpus}")
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -max_total_time=${MEMYARD_FUZZ_SECONDS} -timeout=60 "${corpus}"
                                     "${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name}")
endfunction()

memyard_fuzzer(image "${PROJECT_SOURCE_DIR}/backends/opencl/image.c")
memyard_fuzzer(lifetimes)
memyard_fuzzer(options "${PROJECT_SOURCE_DIR}/cli/options.c")
