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
