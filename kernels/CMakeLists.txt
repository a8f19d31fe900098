longreach_library(kernels
  attention.cpp buffer.cpp checks.cpp device.cpp devices.cpp gpu_checks.cpp gpus.cpp thread_pool.cpp weight_codes.cpp
  collectives/lockstep.cpp collectives/network.cpp collectives/sum.cpp collectives/threads.cpp
  reference/attention.cpp reference/blocks.cpp reference/delta_net.cpp reference/device.cpp
  reference/elementwise.cpp reference/experts.cpp reference/select.cpp reference/sketch.cpp reference/weights.cpp)
target_link_libraries(longreach_kernels PRIVATE ${CMAKE_DL_LIBS})
# Plain loops that are hot. The last two take much of the time to load a model.
set_source_files_properties(collectives/sum.cpp reference/elementwise.cpp reference/weights.cpp weight_codes.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

# longreach_cpu_kernels(NAME HEADER) compiles cpu/ over the instruction set that HEADER describes.
function(longreach_cpu_kernels name header)
  set(sources attention.cpp blocks.cpp delta_net.cpp device.cpp elementwise.cpp experts.cpp likeliest.cpp
    matmul.cpp matmul_grouped.cpp peaks.cpp sketch.cpp weights.cpp)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/kernels/cpu/)
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE longreach_settings)
  target_compile_definitions(${name} PRIVATE LONGREACH_ISA_HEADER="${header}")
  # Vectors never cross between functions of different instruction sets, which is what -Wpsabi warns of.
  target_compile_options(${name} PRIVATE -Wno-psabi)
  # Left to itself, GCC regroups the integer sums of an unrolled tile, and then runs out of registers.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-reassoc -fno-tree-ter>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(isa avx2 avx512)
    longreach_cpu_kernels(longreach_${isa} kernels/cpu/${isa}.h)
    target_sources(longreach_kernels PRIVATE $<TARGET_OBJECTS:longreach_${isa}>)
  endforeach()
endif()

add_subdirectory(cuda)
add_subdirectory(mpi)
