# The planner's tests link its layers alone, so that they also run where the rest does not build.
add_library(memyard_plan_test_support STATIC oracle.c sample.c $<TARGET_OBJECTS:memyard_base_layer>
                                             $<TARGET_OBJECTS:memyard_plan_layer>)
target_include_directories(memyard_plan_test_support PUBLIC "${PROJECT_SOURCE_DIR}/include"
                           "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(memyard_plan_test_support PUBLIC PkgConfig::cmocka)

foreach(topic draw exact refusal scale)
  memyard_test(plan_${topic} SOURCES ${topic}_test.c LIBRARIES memyard_plan_test_support)
endforeach()
