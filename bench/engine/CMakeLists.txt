memyard_benchmark(engine SOURCES main.c LIBRARIES memyard_lifetimes)
