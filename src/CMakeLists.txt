# The layers, lowest first. Each may include only those before it.

add_subdirectory(base)
add_subdirectory(plan)
