# The CUDA backend needs the driver's header and nothing else of the toolkit.

set(toolkits ENV CUDA_HOME ENV CUDA_PATH "${CUDAToolkit_ROOT}" /usr/local/cuda /opt/cuda)
if(NOT CMAKE_CROSSCOMPILING)
  find_path(MEMYARD_CUDA_INCLUDE cuda.h HINTS ${toolkits} PATH_SUFFIXES include DOC "The folder of cuda.h")
  find_library(MEMYARD_CUDA_LIBRARY cuda HINTS ${toolkits} PATH_SUFFIXES lib64/stubs lib/stubs stubs
               DOC "The CUDA driver's library, or its stub")
endif()

set(usable OFF)
if(MEMYARD_CUDA_INCLUDE AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  file(STRINGS "${MEMYARD_CUDA_INCLUDE}/cuda.h" version REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" version "${version}")
  if(version GREATER_EQUAL 12040)
    set(usable ON)
  endif()
endif()
option(MEMYARD_CUDA "Build the CUDA backend" ${usable})
if(NOT MEMYARD_CUDA)
  return()
elseif(NOT usable)
  message(FATAL_ERROR "The CUDA backend needs cuda.h of CUDA 12.4 or later: set MEMYARD_CUDA_INCLUDE to its folder")
endif()

add_library(memyard_cuda_driver INTERFACE)
target_include_directories(memyard_cuda_driver SYSTEM INTERFACE "${MEMYARD_CUDA_INCLUDE}")
if(MEMYARD_CUDA_LIBRARY)
  # By flags, because a path would put the stub's folder where the loader looks for the real driver.
  cmake_path(GET MEMYARD_CUDA_LIBRARY PARENT_PATH folder)
  target_link_libraries(memyard_cuda_driver INTERFACE "-L${folder}" -lcuda)
else()
  # A module may leave symbols undefined, so an empty library with the driver's name is all that it needs.
  file(CONFIGURE OUTPUT stub.c CONTENT "typedef int empty;\n")
  add_library(memyard_cuda_stub SHARED "${CMAKE_CURRENT_BINARY_DIR}/stub.c")
  set_target_properties(memyard_cuda_stub PROPERTIES NO_SONAME ON LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_options(memyard_cuda_stub PRIVATE LINKER:-soname,libcuda.so.1)
  target_link_options(memyard_cuda_driver INTERFACE LINKER:--no-as-needed)
  target_link_libraries(memyard_cuda_driver INTERFACE memyard_cuda_stub)
endif()

add_library(memyard_cuda_objects OBJECT backend.c call.c lifecycle.c memory.c pins.c program.c queue.c share.c
                                        transfer.c)
target_include_directories(memyard_cuda_objects PRIVATE "${PROJECT_SOURCE_DIR}/include"
                                                        "${PROJECT_SOURCE_DIR}/backends")
target_include_directories(memyard_cuda_objects SYSTEM PRIVATE "${MEMYARD_CUDA_INCLUDE}")

add_library(memyard_cuda MODULE "$<TARGET_OBJECTS:memyard_cuda_objects>")
set_target_properties(memyard_cuda PROPERTIES PREFIX "" OUTPUT_NAME cuda BUILD_WITH_INSTALL_RPATH ON)
target_link_libraries(memyard_cuda PRIVATE memyard_cuda_driver Threads::Threads)
# The driver's threads outlive every runtime, so neither its code nor our callbacks may be unloaded.
target_link_options(memyard_cuda PRIVATE LINKER:-z,nodelete)
memyard_place(memyard_cuda backends)

if(MEMYARD_STATIC)
  memyard_static_library(memyard_cuda "$<BUILD_INTERFACE:memyard_cuda_driver>" "$<INSTALL_INTERFACE:cuda>")
endif()
