# What a wheel holds besides its Python files: the extension, the library, the command, and the PyTorch adapter's sources.

Python_add_library(memyard_python MODULE USE_SABI 3.11 WITH_SOABI
                   native/arguments.c native/buffer.c native/column.c native/copy.c native/cupy.c native/device.c
                   native/dlpack_export.c native/dlpack_import.c native/layout.c native/module.c native/plan.c
                   native/problem.c native/producer.c native/protocol.c native/queue.c native/streams.c native/work.c)
set_target_properties(memyard_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH "$ORIGIN/lib")
target_include_directories(memyard_python SYSTEM PRIVATE "${MEMYARD_DLPACK_INCLUDE}")
target_link_libraries(memyard_python PRIVATE memyard Threads::Threads ${CMAKE_DL_LIBS})

add_library(memyard_heap STATIC adapter/heap.c)
target_link_libraries(memyard_heap PRIVATE memyard)
add_dependencies(memyard_python memyard_heap)

install(TARGETS memyard_python DESTINATION memyard COMPONENT python)
install(TARGETS memyard_heap DESTINATION memyard/lib COMPONENT python)
# A wheel cannot hold links, so the library goes in once, under the name that the loader asks for.
install(PROGRAMS "$<TARGET_FILE:memyard>" DESTINATION memyard/lib RENAME "$<TARGET_SONAME_FILE_NAME:memyard>"
        COMPONENT python)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include" DESTINATION memyard COMPONENT python)
install(DIRECTORY adapter DESTINATION memyard COMPONENT python FILES_MATCHING REGEX "\\.(h|hpp|cpp)$")

foreach(backend IN ITEMS memyard_cuda memyard_opencl)
  if(TARGET ${backend})
    add_dependencies(memyard_python ${backend})
    install(PROGRAMS "$<TARGET_FILE:${backend}>" DESTINATION memyard/lib/memyard/backends COMPONENT python)
  endif()
endforeach()

if(MEMYARD_COMMAND)
  add_dependencies(memyard_python memyard_command)
  set_target_properties(memyard_command PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS memyard_command DESTINATION memyard/bin COMPONENT python)
endif()
