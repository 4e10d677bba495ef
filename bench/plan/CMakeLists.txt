memyard_benchmark(plan SOURCES main.c peers.c LIBRARIES memyard_lifetimes)
