# test_failures runs the cases of the other programs against copies of the library and its modules. They are linked from
# the same objects, but their calls to these functions go to system.c.
set(wrapped aligned_alloc asprintf calloc fcntl64 free ftruncate64 malloc memfd_create mmap64 mprotect munmap
            pthread_create realloc scandir64 strdup)
list(TRANSFORM wrapped PREPEND "LINKER:--wrap=")

add_executable(test_failures shortage_test.c sweep.c system.c turns.c)
target_link_libraries(test_failures PRIVATE conformance_cases engine_cases memory_cases memyard_suite_main
                                            memyard_failing Threads::Threads)
set_target_properties(test_failures PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(test_failures conformance_kernels)

# failing_copy(TARGET TYPE FOLDER) makes TARGET_failing, in lib/failing/FOLDER.
function(failing_copy target type folder)
  get_target_property(sources ${target} SOURCES)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  add_library(${target}_failing ${type} ${sources})
  target_link_libraries(${target}_failing PRIVATE ${libraries})
  target_link_options(${target}_failing PRIVATE ${wrapped})
  set_target_properties(${target}_failing PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/failing/${folder}")
  add_dependencies(test_failures ${target}_failing)
endfunction()

failing_copy(memyard SHARED "")
if(MEMYARD_OPENCL)
  find_package(OpenCL REQUIRED)
endif()
foreach(backend cuda opencl)
  if(TARGET memyard_${backend})
    failing_copy(memyard_${backend} MODULE memyard/backends)
    set_target_properties(memyard_${backend}_failing PROPERTIES PREFIX "" OUTPUT_NAME ${backend} SKIP_BUILD_RPATH ON)
  endif()
endforeach()

foreach(device cpu discrete:0 slabs handles opencl)
  string(REPLACE ":0" "" backend ${device})
  add_test(NAME failures.${backend} COMMAND test_failures ${device})
  set_tests_properties(failures.${backend} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1800)
endforeach()
