# scripts/bench runs every program that is added here.

set(MEMYARD_PEERS "" CACHE STRING "Prefixes, each with include/ and lib/, where peers are installed")
if(MEMYARD_PEERS)
  enable_language(CXX)
endif()

add_library(memyard_bench_harness STATIC harness.c)
target_include_directories(memyard_bench_harness PUBLIC "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/bench"
                                                        "${PROJECT_SOURCE_DIR}/tests")

# memyard_benchmark(NAME SOURCES file... [LIBRARIES target...]) builds bench_NAME, with the harness and memyard.
function(memyard_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 bench "" "" "SOURCES;LIBRARIES")
  add_executable(bench_${name} ${bench_SOURCES})
  target_link_libraries(bench_${name} PRIVATE ${bench_LIBRARIES} memyard_bench_harness memyard Threads::Threads)
endfunction()

if(MEMYARD_OFFLOAD)
  add_subdirectory(offload)
endif()
if(MEMYARD_COMMAND)
  add_subdirectory(command)
endif()
add_subdirectory(allocation)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(engine)
add_subdirectory(opencl)
add_subdirectory(plan)
