longreach_test(tools
  SOURCES address_test.cpp benchmarks_test.cpp documented_test.cpp eval_test.cpp follower_test.cpp
    input_test.cpp quantity_test.cpp splitter_test.cpp terminal_test.cpp
  LIBRARIES longreach_tools)

add_executable(ask_library ask_library.cpp)
target_link_libraries(ask_library PRIVATE longreach_engine)

# Outside the default set, as it takes minutes and 5 GiB of disk: ctest --test-dir build -C long -L stress
add_test(NAME Stress.At200K CONFIGURATIONS long
  COMMAND longreach stress -m HuggingFaceTB/SmolLM2-135M-Instruct --length 200K --ram 2G)
set_tests_properties(Stress.At200K PROPERTIES
  LABELS stress TIMEOUT 7200 PASS_REGULAR_EXPRESSION "\n2[0-5] of 25 right")
