longreach_library(memory
  layout.cpp loader.cpp machine.cpp mapped_file.cpp page_copy.cpp page_format.cpp page_writer.cpp planner.cpp
  prefault.cpp slot_pool.cpp tiers.cpp uploader.cpp)
target_link_libraries(longreach_memory PUBLIC longreach_kernels longreach_storage)
