# The drop-in for LLVM's liboffload. It has a folder of its own, so that it never shadows the system's.

set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
add_library(memyard_offload SHARED
            copies.c devices.c events.c library.c memory.c objects.c programs.c queues.c ranges.c results.c
            spare_queues.c twins.c)
add_library(memyard::offload ALIAS memyard_offload)
set_target_properties(memyard_offload PROPERTIES OUTPUT_NAME LLVMOffload SOVERSION 22.1 LINK_DEPENDS "${exports}")
target_include_directories(memyard_offload PUBLIC include)
target_compile_options(memyard_offload PRIVATE -fno-plt -fno-semantic-interposition)
target_link_libraries(memyard_offload PRIVATE memyard Threads::Threads)
# nodelete: errors stay valid until the process ends, even after dlclose().
target_link_options(memyard_offload PRIVATE "LINKER:--version-script=${exports}" LINKER:-Bsymbolic-functions
                    LINKER:-z,nodelete)
memyard_place(memyard_offload offload)

if(MEMYARD_INSTALL)
  install(DIRECTORY include/ DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/memyard/offload")
endif()
