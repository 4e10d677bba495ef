memyard_layer(cpu backend.c event.c launch.c memory.c program.c queue.c share.c transfer.c)
target_include_directories(memyard_cpu_layer PRIVATE "${PROJECT_SOURCE_DIR}/backends")
