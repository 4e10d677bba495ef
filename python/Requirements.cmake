# Finds Python, and the headers that pip installs for the build. It comes before the backends, which use cuda.h.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

# pip's build environment is a new folder each time, so what an earlier run found may be gone.
function(memyard_find_python_header variable header folder)
  if(NOT EXISTS "${${variable}}/${header}")
    unset(${variable} CACHE)
  endif()
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path, sep=';', end='')"
                  OUTPUT_VARIABLE python_path COMMAND_ERROR_IS_FATAL ANY)
  list(TRANSFORM python_path APPEND "/${folder}")
  find_path(${variable} ${header} HINTS ${python_path} ${ARGN})
endfunction()

memyard_find_python_header(MEMYARD_DLPACK_INCLUDE dlpack/dlpack.h tvm_ffi/include REQUIRED)
memyard_find_python_header(MEMYARD_CUDA_INCLUDE cuda.h nvidia/cuda_runtime/include)
