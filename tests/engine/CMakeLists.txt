longreach_test(engine SOURCES context_test.cpp planning_test.cpp reader_test.cpp LIBRARIES longreach_engine)
target_sources(engine_test PRIVATE matching_test.cpp unwrap_test.cpp)
