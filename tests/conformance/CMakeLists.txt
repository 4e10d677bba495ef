memyard_device_test(conformance allocation_test.c batch_test.c copy_test.c device_test.c kernel_test.c
                    native_test.c order_test.c program.c queue_test.c share_test.c
                    shuffle_test.c strided_test.c)

# The same kernels for each backend, in a folder beside the test program.
set(images "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kernel_images")
configure_file(kernels/kernels.cl "${images}/kernels.cl" COPYONLY)
configure_file(kernels/kernels.ptx "${images}/kernels.ptx" COPYONLY)

add_library(conformance_kernels MODULE kernels/kernels.c)
target_include_directories(conformance_kernels PRIVATE "${PROJECT_SOURCE_DIR}/include")
set_target_properties(conformance_kernels PROPERTIES PREFIX "" OUTPUT_NAME kernels
                                                     LIBRARY_OUTPUT_DIRECTORY "${images}")
add_dependencies(test_conformance conformance_kernels)

find_program(MEMYARD_NVCC nvcc HINTS /usr/local/cuda/bin)
if(MEMYARD_NVCC AND TARGET memyard_cuda)
  set(ptx "${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.ptx")
  add_custom_command(OUTPUT "${images}/kernels.sm_90.cubin" "${images}/kernels.fatbin"
                     COMMAND "${MEMYARD_NVCC}" -cubin -arch=sm_90 -o "${images}/kernels.sm_90.cubin" "${ptx}"
                     COMMAND "${MEMYARD_NVCC}" -fatbin -arch=sm_75 -o "${images}/kernels.fatbin" "${ptx}"
                     DEPENDS "${ptx}" VERBATIM)
  add_custom_target(conformance_cuda_images DEPENDS "${images}/kernels.fatbin")
  add_dependencies(test_conformance conformance_cuda_images)
endif()
