memyard_test(base SOURCES base_test.c LIBRARIES memyard_internal)
