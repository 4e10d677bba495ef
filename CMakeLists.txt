cmake_minimum_required(VERSION 3.21)
project(memyard VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Plans, allocates and moves memory on CPUs and GPUs")

option(MEMYARD_TESTS "Build the tests" OFF)
option(MEMYARD_BENCHMARKS "Build the benchmarks" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Settings)

add_subdirectory(src)

if(MEMYARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
