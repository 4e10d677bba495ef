memyard_device_test(memory capture_test.c control_test.c custom_test.c failure_test.c insight_test.c lending_test.c
                    misuse_test.c model_test.c patience_test.c read_only_test.c resize_test.c reuse_test.c
                    scarcity_test.c)
target_include_directories(memory_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")

find_program(MEMYARD_VALGRIND valgrind)
if(MEMYARD_VALGRIND AND NOT MEMYARD_SANITIZERS AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME memory.valgrind
           COMMAND "${MEMYARD_VALGRIND}" --quiet --error-exitcode=1
                   "--suppressions=${CMAKE_CURRENT_SOURCE_DIR}/loader.supp" $<TARGET_FILE:test_memory> cpu "checker_*")
  set_tests_properties(memory.valgrind PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endif()
