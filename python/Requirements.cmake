# Finds Python, the headers that pip installs for the build, and what decides whether the wheel holds the command.
# It comes before the backends, which use cuda.h.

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

# pip cannot install these, and the rest of the package does without them.
find_path(MEMYARD_CSV_INCLUDE csv.h)
find_path(MEMYARD_JANSSON_INCLUDE jansson.h)
if(NOT MEMYARD_CSV_INCLUDE OR NOT MEMYARD_JANSSON_INCLUDE)
  message(WARNING "The package will lack the memyard command, which needs libcsv and jansson")
  set(MEMYARD_COMMAND OFF)
endif()
