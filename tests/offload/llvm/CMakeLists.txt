# Builds LLVM's tests of the Offload API against Debian's header and library, as any program of a user was built.
# It is a project of its own: see `run` beside this file.

cmake_minimum_required(VERSION 4.4)
project(llvm_offload_suite LANGUAGES CXX)

set(SUITE "" CACHE PATH "offload/unittests/OffloadAPI of LLVM's source")
set(LLVM "" CACHE PATH "usr/lib/llvm-22 of Debian's unpacked packages")
set(NVPTX_ARCHITECTURE "" CACHE STRING "The GPU to build device images for, such as sm_90")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_SKIP_RPATH ON) # LD_LIBRARY_PATH alone says which library is under test.
find_package(GTest REQUIRED)

function(suite_program name)
  add_executable(${name} "${SUITE}/common/Environment.cpp" ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE "${LLVM}/include" "${LLVM}/include/offload"
                             "${LLVM}/../../include/llvm-22" "${LLVM}/../../include/llvm-c-22")
  target_compile_definitions(${name} PRIVATE DEVICE_CODE_PATH=".")
  # With LLVM's support code linked in, the programs run without libLLVM.
  target_link_libraries(${name} PRIVATE GTest::gtest_main "${LLVM}/lib/libLLVMOffload.so.22.1"
                        "${LLVM}/lib/libLLVMSupport.a" "${LLVM}/lib/libLLVMDemangle.a")
  target_link_options(${name} PRIVATE LINKER:--gc-sections LINKER:--allow-shlib-undefined)
endfunction()

file(GLOB cases "${SUITE}/*/ol*.cpp")
list(FILTER cases EXCLUDE REGEX "/init/[^/]*$")
suite_program(cases ${cases})
target_precompile_headers(cases PRIVATE "${SUITE}/common/Fixtures.hpp")

# These cases start from a library that nobody has initialised.
suite_program(init_cases "${SUITE}/init/olInit.cpp")
target_compile_definitions(init_cases PRIVATE DISABLE_WRAPPER)

if(NVPTX_ARCHITECTURE)
  find_package(CUDAToolkit REQUIRED)
  file(GLOB kernels "${SUITE}/device_code/*.cpp")
  foreach(source IN LISTS kernels)
    get_filename_component(name "${source}" NAME_WE)
    set(level -O0)
    if(name MATCHES "args$")
      set(level -O3) # As LLVM's own build has it.
    endif()
    add_custom_command(OUTPUT ${name}.nvptx64.bin DEPENDS "${source}" VERBATIM
                       COMMAND "${LLVM}/bin/clang++" --target=nvptx64-nvidia-cuda -march=${NVPTX_ARCHITECTURE}
                               "--cuda-path=${CUDAToolkit_BIN_DIR}/.." -Wno-unknown-cuda-version -ffreestanding
                               -nogpulib -flto ${level} "${source}" -o ${name}.nvptx64.bin)
    list(APPEND images ${name}.nvptx64.bin)
  endforeach()
  add_custom_target(images ALL DEPENDS ${images})
endif()
