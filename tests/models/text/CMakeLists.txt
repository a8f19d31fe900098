longreach_test(tokenizer SOURCES sentencepiece_test.cpp tokenizer_test.cpp vocabulary_test.cpp
  LIBRARIES longreach_models)

# For tests/oracle/test_tokenizers.py.
find_package(nlohmann_json REQUIRED)
add_executable(tokenizer_probe tokenizer_probe.cpp)
target_link_libraries(tokenizer_probe PRIVATE longreach_models nlohmann_json::nlohmann_json)
