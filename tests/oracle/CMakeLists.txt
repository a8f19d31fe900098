add_executable(probe probe.cpp)
target_link_libraries(probe PRIVATE longreach_engine cuda_emulator)

add_executable(encode_probe encode_probe.cpp)
target_link_libraries(encode_probe PRIVATE longreach_models)
