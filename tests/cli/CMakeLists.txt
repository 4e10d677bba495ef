find_program(MEMYARD_PYTEST NAMES pytest-3 pytest REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# The command with a fault put in, to prove that `run` notices wrong data.
add_executable(memyard_overlapping overlapping.c)
target_link_libraries(memyard_overlapping PRIVATE memyard_command_objects)
target_link_options(memyard_overlapping PRIVATE LINKER:--wrap=yard_backing_span)

list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
foreach(topic files output planning devices usage)
  add_test(NAME command_${topic}
           COMMAND "${MEMYARD_PYTEST}" -q "${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py")
  set_tests_properties(command_${topic} PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "MEMYARD_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};MEMYARD_EMULATOR=${emulator}")
endforeach()
