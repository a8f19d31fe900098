add_executable(gpu_probe checkpoint.cpp probe.cpp speed.cpp)
target_link_libraries(gpu_probe PRIVATE longreach_engine)

add_executable(gpu_counts checkpoint.cpp counts.cpp)
target_link_libraries(gpu_counts PRIVATE longreach_engine emulated_gpu)

# build/gpu-check.tar.xz, which is not built by default.
get_property(modules GLOBAL PROPERTY LONGREACH_MODULES)
list(REMOVE_ITEM modules longreach_mpi)
list(APPEND modules longreach_emulated_cuda)
list(TRANSFORM modules REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE module_files)
add_custom_target(gpu-check
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle.sh ${PROJECT_BINARY_DIR}/gpu-check.tar.xz
    $<TARGET_FILE:longreach> $<TARGET_FILE:gpu_probe> ${module_files}
  DEPENDS longreach gpu_probe ${modules}
  VERBATIM)
