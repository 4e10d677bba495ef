memyard_device_test(engine arena_test.c edge_test.c factory_test.c graph_test.c kit.c random_test.c recorder_test.c
                    run_test.c tensor_test.c)

# It replaces malloc, so it is a program of its own.
memyard_device_test(engine_steady kit.c steady_test.c)

if(NOT CMAKE_CROSSCOMPILING)
  enable_language(CXX)
  memyard_test(engine_cpp SOURCES cpp_test.cpp LIBRARIES memyard)
  set_target_properties(test_engine_cpp PROPERTIES CXX_STANDARD 11)
  target_compile_options(test_engine_cpp PRIVATE -pedantic-errors)
endif()

add_subdirectory("${PROJECT_SOURCE_DIR}/examples/engine" example)
foreach(backend cpu cuda opencl)
  add_test(NAME engine_example.${backend} COMMAND engine ${backend})
  set_tests_properties(engine_example.${backend} PROPERTIES SKIP_REGULAR_EXPRESSION "no such device" TIMEOUT 600)
endforeach()
