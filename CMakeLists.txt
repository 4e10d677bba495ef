cmake_minimum_required(VERSION 4.4)
project(memyard VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Plans, allocates and moves memory on CPUs and GPUs")

include(CMakeDependentOption)
option(MEMYARD_RUNTIME "Build everything, not only the planner" ON)
cmake_dependent_option(MEMYARD_COMMAND "Build the command, which needs libcsv and jansson" ${PROJECT_IS_TOP_LEVEL}
                       MEMYARD_RUNTIME OFF)
cmake_dependent_option(MEMYARD_OFFLOAD "Build the drop-in for LLVM's Offload API" ${PROJECT_IS_TOP_LEVEL}
                       "MEMYARD_RUNTIME;CMAKE_SIZEOF_VOID_P EQUAL 8" OFF)
option(MEMYARD_STATIC "Build the static libraries beside the shared ones" ON)
option(MEMYARD_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(MEMYARD_PYTHON "Build the Python package, as pip does" OFF)
option(MEMYARD_TESTS "Build the tests" OFF)
option(MEMYARD_BENCHMARKS "Build the benchmarks" OFF)
option(MEMYARD_FUZZERS "Build the libFuzzer targets, with clang" OFF)
set(MEMYARD_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Settings)
include(Libraries)

if(MEMYARD_PYTHON)
  include(python/Requirements.cmake)
endif()

add_subdirectory(src)
if(MEMYARD_RUNTIME)
  add_subdirectory(backends)
endif()

if(MEMYARD_OFFLOAD)
  add_subdirectory(offload)
endif()

if(MEMYARD_COMMAND OR MEMYARD_BENCHMARKS OR MEMYARD_FUZZERS)
  add_subdirectory(cli/lifetimes)
endif()

if(MEMYARD_COMMAND)
  add_subdirectory(cli)
endif()

if(MEMYARD_PYTHON)
  add_subdirectory(python)
endif()

if(MEMYARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(MEMYARD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(MEMYARD_FUZZERS)
  enable_testing()
  add_subdirectory(tests/fuzz)
endif()

if(MEMYARD_INSTALL)
  include(Install)
endif()
