memyard_benchmark(offload SOURCES copies.c main.c memory.c LIBRARIES memyard_offload)
