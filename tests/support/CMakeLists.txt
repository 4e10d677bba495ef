# The mock drivers of mock.h. Link this before whichever form of the library the test uses.
add_library(memyard_mock STATIC mock/driver.c mock/kernel.c mock/memory.c mock/pages.c mock/queue.c
                                mock/sharing.c mock/transfer.c)
target_include_directories(memyard_mock PUBLIC "${PROJECT_SOURCE_DIR}/tests" "${PROJECT_SOURCE_DIR}/include"
                                        PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(memyard_mock PRIVATE Threads::Threads)

# The cases of suite.h, and the main function that runs them on each device.
add_library(memyard_suite STATIC suite/case.c suite/contents.c suite/gate.c suite/process.c suite/subject.c)
target_link_libraries(memyard_suite PUBLIC memyard_mock PkgConfig::cmocka)
add_library(memyard_suite_main OBJECT suite/main.c)
target_link_libraries(memyard_suite_main PUBLIC memyard_suite)

# memyard_device_test(NAME source...) builds test_NAME from cases, and registers it once for each backend.
function(memyard_device_test name)
  add_library(${name}_cases OBJECT ${ARGN})
  target_link_libraries(${name}_cases PUBLIC memyard_suite ${CMAKE_DL_LIBS})
  add_executable(test_${name})
  target_link_libraries(test_${name} PRIVATE ${name}_cases memyard_suite_main memyard Threads::Threads)
  foreach(backend cpu discrete slabs handles cuda opencl)
    if(TARGET memyard_${backend})
      add_dependencies(test_${name} memyard_${backend})
    endif()
    add_test(NAME ${name}.${backend} COMMAND test_${name} ${backend})
    set_tests_properties(${name}.${backend} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
  endforeach()
endfunction()
