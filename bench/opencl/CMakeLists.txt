if(MEMYARD_OPENCL)
  find_package(OpenCL REQUIRED)
  memyard_benchmark(opencl SOURCES main.c LIBRARIES OpenCL::OpenCL)
endif()
