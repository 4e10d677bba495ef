memyard_device_test(engine arena_test.c edge_test.c factory_test.c graph_test.c kit.c random_test.c recorder_test.c
                    run_test.c tensor_test.c)

# It replaces malloc, so it is a program of its own.
memyard_device_test(engine_steady kit.c steady_test.c)

add_subdirectory("${PROJECT_SOURCE_DIR}/examples/engine" example)
foreach(backend cpu cuda opencl)
  add_test(NAME engine_example.${backend} COMMAND engine ${backend})
  set_tests_properties(engine_example.${backend} PROPERTIES SKIP_REGULAR_EXPRESSION "no such device" TIMEOUT 600)
endforeach()
