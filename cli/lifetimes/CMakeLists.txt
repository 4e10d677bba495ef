# Lifetimes files, for the command and the benchmarks. Link it with memyard or memyard_plan.

find_library(MEMYARD_CSV_LIBRARY csv REQUIRED)

add_library(memyard_lifetimes STATIC columns.c lifetimes.c number.c plan_file.c table.c)
target_include_directories(memyard_lifetimes PUBLIC "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/cli")
target_link_libraries(memyard_lifetimes PRIVATE "${MEMYARD_CSV_LIBRARY}")
