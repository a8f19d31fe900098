longreach_test(kernels SOURCES device_test.cpp support_test.cpp LIBRARIES longreach_kernels)

if(TARGET longreach_avx512)
  longreach_cpu_kernels(emulated_avx512 tests/kernels/emulated_avx512.h)
  # Unrolling the stand-ins would take minutes.
  target_compile_options(emulated_avx512 PRIVATE -Og)
  target_link_libraries(kernels_test PRIVATE emulated_avx512)
endif()
