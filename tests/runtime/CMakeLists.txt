# test_module(FILE definition...) builds module.c as module_samples/FILE.so beside the test programs.
function(test_module file)
  string(REPLACE "/" "_" target "test_module_${file}")
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  add_library(${target} MODULE module.c)
  target_compile_definitions(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE memyard)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/module_samples/${folder}")
  add_dependencies(test_modules ${target})
endfunction()

memyard_test(modules SOURCES modules_test.c LIBRARIES memyard_suite memyard)
test_module(first/twin NAME="twin")
test_module(second/twin NAME="twin")
test_module(late/late NAME="late")
test_module(bad/good NAME="good")
test_module(bad/misnamed NAME="other")
test_module(bad/new_major NAME="new_major" MAJOR_AHEAD=1)
test_module(bad/new_minor NAME="new_minor" MINOR_AHEAD=1)
test_module(bad/no_entry NAME="no_entry" ENTRY=misspelt_entry)
test_module(bad/no_table NAME="no_table" FLAW=NO_TABLE)
test_module(bad/no_copy NAME="no_copy" FLAW=NO_COPY)
test_module(bad/no_driver NAME="no_driver" FLAW=NO_DRIVER)
file(WRITE "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/module_samples/bad/text.so" "This is no shared object.\n")
file(WRITE "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/module_samples/bad/notes.txt" "This is no module.\n")

memyard_test(process SOURCES process_test.c LIBRARIES memyard_suite memyard)

# This one must not link the library, or it could never be unloaded.
memyard_test(unload SOURCES unload_test.c LIBRARIES ${CMAKE_DL_LIBS})
target_include_directories(test_unload PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(test_unload PRIVATE LIBRARY="$<TARGET_FILE:memyard>")
add_dependencies(test_unload memyard)

memyard_test(failures SOURCES failures_test.c
             LIBRARIES conformance_cases engine_cases memory_cases memyard_suite memyard_internal)
foreach(function malloc calloc realloc aligned_alloc posix_memalign strdup strndup)
  target_link_options(test_failures PRIVATE "LINKER:--wrap=${function}")
endforeach()
add_dependencies(test_failures conformance_kernels)
