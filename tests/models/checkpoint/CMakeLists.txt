longreach_test(checkpoint
  SOURCES config_test.cpp folder_test.cpp gguf_hub_test.cpp hub_test.cpp
  LIBRARIES longreach_models)

# For tests/oracle/test_gguf_files.py.
find_package(nlohmann_json REQUIRED)
add_executable(gguf_probe gguf_probe.cpp)
target_link_libraries(gguf_probe PRIVATE longreach_models nlohmann_json::nlohmann_json)
