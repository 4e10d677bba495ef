# The mock drivers of mock.h. Link this before whichever form of the library the test uses.
add_library(memyard_mock STATIC mock/driver.c mock/kernel.c mock/memory.c mock/pages.c mock/queue.c
                                mock/sharing.c mock/transfer.c)
target_include_directories(memyard_mock PUBLIC "${PROJECT_SOURCE_DIR}/tests" "${PROJECT_SOURCE_DIR}/include"
                                        PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(memyard_mock PRIVATE Threads::Threads)
