memyard_benchmark(cpu SOURCES main.c strided.c)
