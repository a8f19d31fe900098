add_executable(probe probe.cpp)
target_link_libraries(probe PRIVATE longreach_engine cuda_emulator)
