find_package(OpenCL REQUIRED)

add_library(opencl_fixture STATIC fixture.c "$<TARGET_OBJECTS:memyard_opencl_objects>")
target_include_directories(opencl_fixture PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(opencl_fixture PUBLIC memyard OpenCL::OpenCL PkgConfig::cmocka)

add_library(opencl_mock SHARED mock_commands.c mock_device.c mock_imports.c)
target_include_directories(opencl_mock PRIVATE "${PROJECT_SOURCE_DIR}/tests" ${OpenCL_INCLUDE_DIRS})
set(with_mock "OPENCL_LAYERS=$<TARGET_FILE:opencl_mock>")

memyard_test(opencl_interop SOURCES interop_test.c LIBRARIES opencl_fixture)
memyard_test(opencl_extensions SOURCES extensions_test.c LIBRARIES opencl_fixture opencl_mock)
set_property(TEST opencl_extensions APPEND PROPERTY ENVIRONMENT "${with_mock}")
memyard_test(opencl_cuda_sharing SOURCES cuda_sharing_test.c LIBRARIES opencl_fixture)
add_dependencies(test_opencl_cuda_sharing memyard_opencl)
