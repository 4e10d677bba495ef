# The part of the PyTorch adapter that is plain C. `make test` runs the rest of this folder with pytest.

memyard_test(python_heap SOURCES heap_test.c "${PROJECT_SOURCE_DIR}/python/adapter/heap.c" LIBRARIES memyard)
target_include_directories(test_python_heap PRIVATE "${PROJECT_SOURCE_DIR}/python/adapter")
