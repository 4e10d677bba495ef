cmake_minimum_required(VERSION 3.21)
project(memyard VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Plans, allocates and moves memory on CPUs and GPUs")

option(MEMYARD_COMMAND "Build the command, which needs libcsv and jansson" ${PROJECT_IS_TOP_LEVEL})
option(MEMYARD_STATIC "Build the static libraries beside the shared ones" ON)
option(MEMYARD_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(MEMYARD_TESTS "Build the tests" OFF)
option(MEMYARD_BENCHMARKS "Build the benchmarks" OFF)
option(MEMYARD_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)
set(MEMYARD_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Settings)
include(Libraries)

add_subdirectory(src)
add_subdirectory(backends)

if(MEMYARD_COMMAND OR MEMYARD_BENCHMARKS)
  add_subdirectory(cli/lifetimes)
endif()

if(MEMYARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(MEMYARD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(MEMYARD_INSTALL)
  include(Install)
endif()
