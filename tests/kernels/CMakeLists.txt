# The CUDA back end with its NCCL module, compiled for the host. Tests name it in $LONGREACH_CUDA_MODULE.
longreach_cuda_module(longreach_emulated_cuda)
target_sources(longreach_emulated_cuda PRIVATE ${PROJECT_SOURCE_DIR}/kernels/cuda/nccl.cpp)
longreach_emulate(longreach_emulated_cuda)

# What a test program links, to use emulated_gpu.h.
add_library(emulated_gpu INTERFACE)
target_link_libraries(emulated_gpu INTERFACE cuda_emulator)
target_compile_definitions(emulated_gpu INTERFACE
  LONGREACH_EMULATED_MODULE="$<TARGET_FILE:longreach_emulated_cuda>")
add_dependencies(emulated_gpu longreach_emulated_cuda)

longreach_test(kernels SOURCES collective_test.cpp cuda_test.cpp device_test.cpp support_test.cpp
  LIBRARIES longreach_kernels emulated_gpu)

if(TARGET longreach_avx512)
  longreach_cpu_kernels(emulated_avx512 tests/kernels/emulated_avx512.h)
  # Unrolling the stand-ins would take minutes.
  target_compile_options(emulated_avx512 PRIVATE -Og)
  target_link_libraries(kernels_test PRIVATE emulated_avx512)
endif()
