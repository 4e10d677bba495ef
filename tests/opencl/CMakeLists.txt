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

find_file(MEMYARD_OCLGRIND_ICD liboclgrind-rt-icd.so PATHS /usr/lib /usr/local/lib PATH_SUFFIXES oclgrind)

# add_variant(NAME ENVIRONMENT command...) runs a test again on another kind of driver.
function(add_variant name environment)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" FAIL_REGULAR_EXPRESSION "OpenCL breach"
                                          SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

function(add_variants name)
  add_variant(${name}.gpu_buffers "${with_mock};MEMYARD_OPENCL_SVM=0;MOCK_OPENCL_GPU=1" ${ARGN})
  add_variant(${name}.gpu_svm "${with_mock};MOCK_OPENCL_GPU=1" ${ARGN})
  add_variant(${name}.no_svm MEMYARD_OPENCL_SVM=0 ${ARGN})
  if(MEMYARD_OCLGRIND_ICD)
    add_variant(${name}.oclgrind "" "${CMAKE_CURRENT_SOURCE_DIR}/under-oclgrind" "${MEMYARD_OCLGRIND_ICD}" ${ARGN})
  endif()
endfunction()

add_variants(opencl_interop "$<TARGET_FILE:test_opencl_interop>")
add_variants(conformance.opencl "$<TARGET_FILE:test_conformance>" opencl)
add_variants(memory.opencl "$<TARGET_FILE:test_memory>" opencl)
add_variants(engine.opencl "$<TARGET_FILE:test_engine>" opencl)
