# The OpenCL backend goes through the system's ICD loader, so it needs no vendor's driver to build.

set(usable OFF)
if(NOT CMAKE_CROSSCOMPILING)
  find_package(OpenCL QUIET)
endif()
if(OpenCL_FOUND)
  # Headers before 2021 lack the extension.
  file(STRINGS "${OpenCL_INCLUDE_DIR}/CL/cl_ext.h" external_memory REGEX "define cl_khr_external_memory ")
  if(external_memory)
    set(usable ON)
  endif()
endif()
option(MEMYARD_OPENCL "Build the OpenCL backend" ${usable})
if(NOT MEMYARD_OPENCL)
  return()
elseif(NOT usable)
  message(FATAL_ERROR "The OpenCL backend needs an ICD loader, and OpenCL 3.0 headers with cl_khr_external_memory")
endif()

add_library(memyard_opencl_objects OBJECT attendant.c backend.c copier.c device.c driver.c event.c globals.c image.c
                                          kernel.c launch.c memory.c program.c queue.c sharing.c submission.c traits.c
                                          transfer.c views.c)
target_include_directories(memyard_opencl_objects PRIVATE "${PROJECT_SOURCE_DIR}/include"
                                                          "${PROJECT_SOURCE_DIR}/backends")
target_link_libraries(memyard_opencl_objects PRIVATE OpenCL::OpenCL)

add_library(memyard_opencl MODULE "$<TARGET_OBJECTS:memyard_opencl_objects>")
set_target_properties(memyard_opencl PROPERTIES PREFIX "" OUTPUT_NAME opencl)
target_link_libraries(memyard_opencl PRIVATE OpenCL::OpenCL Threads::Threads)
# Drivers keep threads running after their last context is gone, so unloading them would crash.
target_link_options(memyard_opencl PRIVATE LINKER:-z,nodelete)
memyard_place(memyard_opencl backends)

if(MEMYARD_STATIC)
  memyard_static_library(memyard_opencl "$<BUILD_INTERFACE:${OpenCL_LIBRARY}>" "$<INSTALL_INTERFACE:OpenCL>")
endif()
