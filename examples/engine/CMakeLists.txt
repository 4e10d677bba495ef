# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/engine
cmake_minimum_required(VERSION 4.4)
project(engine LANGUAGES C)

if(NOT TARGET memyard::memyard)
  find_package(memyard REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(engine images.c main.c network.c reference.c)
target_compile_features(engine PRIVATE c_std_23)
target_link_libraries(engine PRIVATE memyard::memyard Threads::Threads)

# kernels.c is built for each kind of device, and images.c puts the results into the program.
set(source "${CMAKE_CURRENT_SOURCE_DIR}/kernels.c")
set(images "${CMAKE_CURRENT_BINARY_DIR}/kernels.so")

add_library(engine_kernels MODULE kernels.c)
target_include_directories(engine_kernels PRIVATE "$<TARGET_PROPERTY:memyard::memyard,INTERFACE_INCLUDE_DIRECTORIES>")
set_target_properties(engine_kernels PROPERTIES PREFIX "" OUTPUT_NAME kernels
                                                LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(engine engine_kernels)
target_compile_definitions(engine PRIVATE "CPU_IMAGE=\"${CMAKE_CURRENT_BINARY_DIR}/kernels.so\"")

find_program(NVCC nvcc HINTS /usr/local/cuda/bin)
if(NVCC)
  set(ptx "${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx")
  add_custom_command(OUTPUT "${ptx}" COMMAND "${NVCC}" -x cu -ptx -o "${ptx}" "${source}" DEPENDS "${source}" VERBATIM)
  target_sources(engine PRIVATE "${ptx}")
  target_compile_definitions(engine PRIVATE "CUDA_IMAGE=\"${ptx}\"")
  list(APPEND images "${ptx}")
endif()
set_source_files_properties(images.c PROPERTIES OBJECT_DEPENDS "${images}")
