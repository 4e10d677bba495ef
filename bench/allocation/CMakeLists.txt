memyard_benchmark(allocation SOURCES main.c speed.c traces.c LIBRARIES memyard_lifetimes m ${CMAKE_DL_LIBS})

# peer(NAME source library...) builds the module that stands for one peer.
function(peer name source)
  add_library(bench_peer_${name} MODULE ${source})
  set_target_properties(bench_peer_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/memyard/peers")
  target_link_libraries(bench_peer_${name} PRIVATE ${ARGN})
  add_dependencies(bench_allocation bench_peer_${name})
endfunction()

# find_peer(NAME library header) makes the target peer::NAME if one of MEMYARD_PEERS has both.
function(find_peer name library header)
  find_library(MEMYARD_${name}_LIBRARY ${library} HINTS ${MEMYARD_PEERS} PATH_SUFFIXES lib)
  find_path(MEMYARD_${name}_INCLUDE ${header} HINTS ${MEMYARD_PEERS} PATH_SUFFIXES include)
  if(MEMYARD_${name}_LIBRARY AND MEMYARD_${name}_INCLUDE)
    add_library(peer::${name} UNKNOWN IMPORTED)
    set_target_properties(peer::${name} PROPERTIES IMPORTED_LOCATION "${MEMYARD_${name}_LIBRARY}"
                                                   INTERFACE_INCLUDE_DIRECTORIES "${MEMYARD_${name}_INCLUDE}")
  endif()
endfunction()

find_peer(UMF umf umf/memory_pool.h)
find_peer(OFFSET OffsetAllocator offsetAllocator.hpp)
find_peer(C10 c10 c10/core/Allocator.h)
find_peer(C10_CUDA c10_cuda c10/cuda/CUDACachingAllocator.h)

if(TARGET peer::UMF)
  peer(umf peer_umf.c peer::UMF)
endif()
if(TARGET peer::OFFSET)
  peer(offset peer_offset.cpp peer::OFFSET)
endif()
if(MEMYARD_CUDA AND MEMYARD_CUDA_LIBRARY)
  peer(cuda peer_cuda.c memyard_cuda_driver)
endif()
if(MEMYARD_CUDA AND TARGET peer::C10 AND TARGET peer::C10_CUDA)
  peer(torch peer_torch.cpp peer::C10 peer::C10_CUDA memyard_cuda_driver)
  peer(torch_expandable peer_torch.cpp peer::C10 peer::C10_CUDA memyard_cuda_driver)
  target_compile_definitions(bench_peer_torch PRIVATE EXPANDABLE=false)
  target_compile_definitions(bench_peer_torch_expandable PRIVATE EXPANDABLE=true)
endif()
