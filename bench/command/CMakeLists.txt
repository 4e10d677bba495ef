memyard_benchmark(command SOURCES main.c)
target_compile_definitions(bench_command PRIVATE COMMAND="$<TARGET_FILE:memyard_command>")
add_dependencies(bench_command memyard_command)
