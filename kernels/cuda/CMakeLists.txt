# longreach_cuda_module(NAME) makes a module of this folder's sources. The tests compile them for the host too.
function(longreach_cuda_module name)
  set(sources
    blas.cpp device.cpp graph.cpp memory.cpp module.cpp profile.cpp queue.cpp settings.cpp
    ../buffer.cpp ../device.cpp ../thread_pool.cpp ../weight_codes.cpp
    attention.cu attention_decode.cu attention_fused.cu attention_gathered.cu attention_split.cu blocks.cu copy.cu
    delta_net.cu elementwise.cu experts.cu gather.cu instructions.cu matmul.cu matmul_few.cu matmul_mma.cu matmul_pages.cu
    select.cu sketch.cu weights.cu)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/)
  longreach_module(${name} ${sources})
endfunction()

if(NOT LONGREACH_CUDA OR LONGREACH_SANITIZE)
  return()
endif()
find_program(LONGREACH_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATH_SUFFIXES bin PATHS /usr/local/cuda)
if(NOT LONGREACH_NVCC)
  return()
endif()
# A toolkit that is too old, or too old for the host's compiler, must not cost the CPU back end.
execute_process(COMMAND ${LONGREACH_NVCC} --version OUTPUT_VARIABLE nvcc_version)
string(REGEX REPLACE ".*release ([0-9]+).*" "\\1" nvcc_version "${nvcc_version}")
execute_process(
  COMMAND ${LONGREACH_NVCC} -std=c++20 -x cu -E /dev/null
  RESULT_VARIABLE nvcc_fails OUTPUT_QUIET ERROR_VARIABLE nvcc_error)
if(nvcc_fails OR nvcc_version LESS 12)
  message(WARNING "There will be no GPU back end: it needs CUDA 12 or 13, and ${LONGREACH_NVCC} says: ${nvcc_error}")
  return()
endif()

# Code for 8.0 runs on all of 8.x, and the driver compiles the PTX of 9.0 for later cards.
set(architectures 75-real 80-real 90)
if(nvcc_version EQUAL 12)
  list(PREPEND architectures 70-real)
endif()
set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures to compile for")
set(CMAKE_CUDA_COMPILER ${LONGREACH_NVCC} CACHE FILEPATH "CUDA compiler")
set(CMAKE_CUDA_FLAGS_RELEASE -O2)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
# CMake knows this flag only from 3.25.2.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

longreach_cuda_module(longreach_cuda)
target_link_libraries(longreach_cuda PRIVATE CUDA::cudart_static CUDA::cublas)
# Without contraction, emulated sums and products round as real ones do.
# A spill or a local array is a warning.
target_compile_options(longreach_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:
  --expt-relaxed-constexpr --fmad=false -Wno-deprecated-gpu-targets
  -Xptxas=-warn-spills,-warn-lmem-usage $<$<BOOL:${LONGREACH_WERROR}>:--Werror=all-warnings>>)
longreach_ship(longreach_cuda)

# NCCL has a module of its own, so that one GPU runs without it.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_HOME PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR} ENV NCCL_HOME PATH_SUFFIXES lib)
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(WARNING "A model will run on one GPU only: NCCL was not found. Install it, or set NCCL_HOME.")
  return()
endif()
longreach_module(longreach_nccl nccl.cpp)
target_include_directories(longreach_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(longreach_nccl PRIVATE ${NCCL_LIBRARY})
longreach_ship(longreach_nccl)
