memyard_test(images SOURCES image_test.c LIBRARIES memyard)
target_include_directories(test_images PRIVATE "${PROJECT_SOURCE_DIR}/backends")

add_library(memyard_backend_rig STATIC common_tests.c rig.c)
target_include_directories(memyard_backend_rig PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(memyard_backend_rig PUBLIC memyard PkgConfig::cmocka)

# A sanitizer would pad the variables whose sizes the test asks for, and take their names for clashes.
set(image "${CMAKE_CURRENT_BINARY_DIR}/cpu_image.so")
add_library(memyard_cpu_image MODULE cpu_image.c)
set_target_properties(memyard_cpu_image PROPERTIES PREFIX "" OUTPUT_NAME cpu_image
                                                   LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(memyard_cpu_image PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_compile_options(memyard_cpu_image PRIVATE -fno-sanitize=all)
target_link_options(memyard_cpu_image PRIVATE -fno-sanitize=all LINKER:-z,nodelete)

memyard_test(cpu_strided SOURCES cpu_strided_test.c LIBRARIES memyard)
memyard_test(cpu_backend SOURCES cpu_test.c LIBRARIES memyard_backend_rig)
add_dependencies(test_cpu_backend memyard_cpu_image)
set_source_files_properties(cpu_test.c PROPERTIES COMPILE_DEFINITIONS "IMAGE_PATH=\"${image}\"" OBJECT_DEPENDS "${image}")

if(MEMYARD_CUDA)
  memyard_test(cuda_backend SOURCES cuda_test.c LIBRARIES memyard_backend_rig ${CMAKE_DL_LIBS})
  target_include_directories(test_cuda_backend SYSTEM PRIVATE "${MEMYARD_CUDA_INCLUDE}")
  add_dependencies(test_cuda_backend memyard_cuda)
endif()
