# The CPU backend is part of the library. The others are modules.

add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(opencl)
