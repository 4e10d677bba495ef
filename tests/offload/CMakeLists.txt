add_library(offload_fixture STATIC fixture.c)
target_include_directories(offload_fixture PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(offload_fixture PUBLIC memyard_offload memyard PkgConfig::cmocka)

set(modules "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tests/offload")
add_library(offload_kernels MODULE kernels.c)
target_include_directories(offload_kernels PRIVATE "${PROJECT_SOURCE_DIR}/include")
set_target_properties(offload_kernels PROPERTIES PREFIX "" OUTPUT_NAME kernels LIBRARY_OUTPUT_DIRECTORY "${modules}")

set(mocks "${modules}/mocks")
foreach(mock discrete handles)
  add_library(offload_mock_${mock} MODULE mock_module.c)
  target_compile_definitions(offload_mock_${mock} PRIVATE MOCK_NAME="${mock}")
  target_link_libraries(offload_mock_${mock} PRIVATE memyard_mock memyard)
  set_target_properties(offload_mock_${mock} PROPERTIES PREFIX "" OUTPUT_NAME ${mock}
                                                        LIBRARY_OUTPUT_DIRECTORY "${mocks}")
endforeach()

foreach(topic copies devices memory programs queues)
  memyard_test(offload_${topic} SOURCES ${topic}_test.c LIBRARIES offload_fixture)
  add_dependencies(test_offload_${topic} offload_kernels offload_mock_discrete offload_mock_handles)
  set_tests_properties(offload_${topic} PROPERTIES ENVIRONMENT MEMYARD_OFFLOAD_DEVICES=cpu)
endforeach()

# Once more on a device whose memory the host cannot touch.
foreach(topic copies memory queues)
  add_test(NAME offload_${topic}_discrete COMMAND test_offload_${topic})
  set_tests_properties(offload_${topic}_discrete PROPERTIES TIMEOUT 600
                       ENVIRONMENT "MEMYARD_BACKEND_PATH=${mocks};MEMYARD_OFFLOAD_DEVICES=discrete:0")
endforeach()

if(NOT CMAKE_CROSSCOMPILING AND NOT MEMYARD_SANITIZERS)
  find_program(MEMYARD_PYTEST NAMES pytest-3 pytest REQUIRED)
  add_test(NAME offload_interface
           COMMAND "${MEMYARD_PYTEST}" -q -p no:cacheprovider "${CMAKE_CURRENT_SOURCE_DIR}/test_interface.py")
  set_tests_properties(offload_interface PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "OFFLOAD_LIBRARY=$<TARGET_FILE:memyard_offload>;OFFLOAD_PACKAGES=${CMAKE_CURRENT_BINARY_DIR}/packages")
endif()
