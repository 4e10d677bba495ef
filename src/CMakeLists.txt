# Each layer is an object library. The libraries that users link are put together from them.

function(memyard_layer name)
  add_library(memyard_${name}_layer OBJECT ${ARGN})
  target_include_directories(memyard_${name}_layer
                             PUBLIC "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
  set_property(GLOBAL APPEND PROPERTY MEMYARD_OBJECTS "$<TARGET_OBJECTS:memyard_${name}_layer>")
endfunction()

add_subdirectory(base)

get_property(objects GLOBAL PROPERTY MEMYARD_OBJECTS)

add_library(memyard SHARED ${objects})
target_include_directories(memyard PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(memyard PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_library(memyard::memyard ALIAS memyard)

# For tests that reach below the public API, or that wrap malloc at link time.
add_library(memyard_internal STATIC EXCLUDE_FROM_ALL ${objects})
target_include_directories(memyard_internal PUBLIC "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(memyard_internal PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
