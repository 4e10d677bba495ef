# A user's project. It takes memyard from MEMYARD_URL if that is set, and else from an installed package.

cmake_minimum_required(VERSION 4.4)
project(consumer C)

if(MEMYARD_URL)
  include(FetchContent)
  FetchContent_Declare(memyard GIT_REPOSITORY "${MEMYARD_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(memyard)
else()
  find_package(memyard 0.1 REQUIRED)
endif()

foreach(linking "" _static)
  add_executable(main_job${linking} main_job.c)
  target_link_libraries(main_job${linking} PRIVATE memyard::memyard${linking})
  add_executable(plan_only${linking} plan_only.c)
  target_link_libraries(plan_only${linking} PRIVATE memyard::memyard_plan${linking})
endforeach()

# Only on request, since these need the driver's library to link.
foreach(backend cuda opencl)
  if(TARGET memyard::memyard_${backend}_static)
    add_executable(linked_${backend} EXCLUDE_FROM_ALL linked_backend.c)
    target_compile_definitions(linked_${backend} PRIVATE BACKEND=yard_backend_${backend})
    target_link_libraries(linked_${backend} PRIVATE memyard::memyard_${backend}_static memyard::memyard_static)
  endif()
endforeach()
