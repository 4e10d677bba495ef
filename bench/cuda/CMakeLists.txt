if(MEMYARD_CUDA AND MEMYARD_CUDA_LIBRARY)
  memyard_benchmark(cuda SOURCES calls.c copies.c main.c pieces.c LIBRARIES memyard_cuda_driver)
endif()
