find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# memyard_test(NAME SOURCES file... [LIBRARIES target...]) builds test_NAME and registers it.
function(memyard_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(test_${name} ${test_SOURCES})
  target_include_directories(test_${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(test_${name} PRIVATE ${test_LIBRARIES} PkgConfig::cmocka Threads::Threads)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

add_subdirectory(support)
add_subdirectory(base)
add_subdirectory(backends)
if(MEMYARD_OFFLOAD)
  add_subdirectory(offload)
endif()
